"""Decides how many cases are played at once. A server gets batches only after a spell without any failure."""

from collections.abc import Callable

_FIRST_CALM_CASES, _CALM_CASES = 500, 2000


class BatchSizer:
    def __init__(self, measure: Callable[[], int] | None = None) -> None:
        """`measure` finds the largest batch that the target takes. Without it, all cases are played singly."""
        self._measure = measure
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

    def pause(self) -> None:
        self._singles_left = _CALM_CASES

    def give_up(self) -> None:
        self._largest = 1
