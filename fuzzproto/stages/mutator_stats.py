"""Remembers which stages, heuristics or tokens have led to discoveries, so that weight can move toward it."""

from collections import defaultdict
from collections.abc import Hashable

_MOST = 4.0
_HALF_LIFE = 30_000  # tries


class MutatorStats:
    def __init__(self) -> None:
        self._tries: defaultdict[Hashable, float] = defaultdict(float)
        self._gains: defaultdict[Hashable, float] = defaultdict(float)
        self._all_tries, self._all_gains = 1.0, 0.0

    def tried(self, key: Hashable, times: int = 1) -> None:
        self._tries[key] += times
        self._all_tries += times
        if self._all_tries > 2 * _HALF_LIFE:
            self._all_tries, self._all_gains = self._all_tries / 2, self._all_gains / 2
            for table in (self._tries, self._gains):
                table.update({key: value / 2 for key, value in table.items()})

    def gained(self, key: Hashable, amount: float) -> None:
        self._gains[key] += amount
        self._all_gains += amount

    def factor(self, key: Hashable) -> float:
        """Its gains against those that its tries would bring on average. Nothing is ever given up."""
        expected = self._tries[key] * self._all_gains / self._all_tries
        return min(_MOST, max(1 / _MOST, (self._gains[key] + 1) / (expected + 1)))
