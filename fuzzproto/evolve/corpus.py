"""The cases that reached something new, and the choice of a parent among them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from random import Random

from fuzzproto.session.case import Case

_LARGEST = 20_000
_WEIGHED_EVERY = 24  # choices
_MAJOR = 4
_HEAD_START = 16
_OPENING = 6


@dataclass(slots=True)
class Entry:
    case: Case
    visits: Callable[[], int]  # how many cases have had the rarest of the features for which it was kept
    places: int  # edges, blocks or states that it was the first to reach
    cost: float  # in cases as they were recorded
    children: int = 0

    @property
    def is_major(self) -> bool:
        return self.places > 0

    @property
    def is_opening(self) -> bool:
        """Whether it has led into a stretch of new code, and not just down one more branch."""
        return self.places >= _OPENING

    @property
    def weight(self) -> float:
        """Breeding from an entry makes its features common, so the weight moves on by itself."""
        worn = self.visits() + self.children + _HEAD_START
        return float((_MAJOR if self.is_major else 1) / self.cost / worn**0.75)


class Corpus:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._bounds: list[float] = []
        self._choices = 0

    def add(self, entry: Entry) -> None:
        if len(self.entries) < _LARGEST or entry.is_major:
            self.entries.append(entry)
            if self._bounds:
                self._bounds.append(self._bounds[-1] + entry.weight)

    def parent(self, random: Random, children: int) -> Entry:
        if not self._choices % max(_WEIGHED_EVERY if len(self.entries) > 50 else 4, len(self.entries) // 16):
            self._bounds = list(accumulate(entry.weight for entry in self.entries))
        self._choices += 1
        (entry,) = random.choices(self.entries, cum_weights=self._bounds)
        entry.children += children
        return entry
