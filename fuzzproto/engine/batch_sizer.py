"""Decides how many cases are played at once. A server gets batches only after a spell without any failure."""

from collections.abc import Callable

_FIRST_CALM_CASES, _CALM_CASES = 500, 2000
_STRETCH, _MOST_DISCOVERIES = 1000, 10  # cases, and the discoveries among them up to which batches pay


class BatchSizer:
    def __init__(self, measure: Callable[[], int] | None = None, discoveries: Callable[[], int] = lambda: 0) -> None:
        """`measure` finds the largest batch that the target takes. Without it, all cases are played singly.

        `discoveries` counts those for which a batch has to be played again, case by case.
        """
        self._measure, self._discoveries = measure, discoveries
        self._stretch = self._discovered = 0
        self._largest: int | None = None  # unknown until the first calm spell
        self._singles_left = _FIRST_CALM_CASES
        self._failures = 0

    def size(self, failures: int) -> int:
        """`failures` is how many there have been so far."""
        if failures != self._failures:
            self._failures = failures
            self.pause()
        if self._singles_left > 0 or not self._measure:
            return 1
        if self._largest is None:
            self._largest = self._measure()
        return self._largest

    def count(self, cases: int) -> None:
        self._singles_left -= cases
        self._stretch += cases
        if self._stretch >= _STRETCH:
            before, self._discovered, self._stretch = self._discovered, self._discoveries(), 0
            if self._discovered - before > _MOST_DISCOVERIES:
                self._singles_left = max(self._singles_left, _STRETCH)

    def pause(self) -> None:
        self._singles_left = _CALM_CASES

    def give_up(self) -> None:
        self._largest = 1
