"""The cases that reached something new, and the choice of a parent among them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import accumulate
from random import Random

from fuzzproto.session.case import Case

_LARGEST = 20_000
_WEIGHED_EVERY = 24  # choices
_MAJOR = 4
_HEAD_START = 16
_OPENING = 6
_COSTLIEST = 4


class Provenance(Enum):
    RECORDED = auto()
    THIS_RUN = auto()  # kept earlier, or by another worker
    OTHER_RUN = auto()
    MUTATED = auto()


@dataclass(slots=True)
class CorpusEntry:
    case: Case
    visits: Callable[[], int]  # how many cases have had the rarest of the features for which it was kept
    new_points: int  # edges, blocks or states that it was the first to reach
    cost: float = 1.0  # in cases as they were recorded
    provenance: Provenance = Provenance.MUTATED
    is_pinpoint: bool = False  # it differs from its parent in one known byte
    is_accepted: bool = False  # its last change got the usual reply, or at least no error and no end
    children: int = 0

    @property
    def is_major(self) -> bool:
        return self.new_points > 0

    @property
    def is_promising(self) -> bool:
        """Whether it is worth the hundreds of children that a systematic stage makes."""
        return self.new_points > 0 and self.cost <= _COSTLIEST

    @property
    def is_opening(self) -> bool:
        """Whether it has led into a stretch of new code, and not just down one more branch."""
        return self.new_points >= _OPENING

    @property
    def weight(self) -> float:
        """Mutating an entry makes its features common, so the weight moves on by itself."""
        used = self.visits() + self.children + _HEAD_START
        return float((_MAJOR if self.is_major else 1) / self.cost**2 / used**0.75)


class Corpus:
    def __init__(self) -> None:
        self.entries: list[CorpusEntry] = []
        self._bounds: list[float] = []
        self._choices = 0

    def add(self, entry: CorpusEntry) -> None:
        if len(self.entries) < _LARGEST or entry.is_major:
            self.entries.append(entry)
            if self._bounds:
                self._bounds.append(self._bounds[-1] + entry.weight)

    def parent(self, random: Random, children: int) -> CorpusEntry:
        if not self._choices % max(_WEIGHED_EVERY if len(self.entries) > 50 else 4, len(self.entries) // 16):
            self._bounds = list(accumulate(entry.weight for entry in self.entries))
        self._choices += 1
        (entry,) = random.choices(self.entries, cum_weights=self._bounds)
        entry.children += children
        return entry
