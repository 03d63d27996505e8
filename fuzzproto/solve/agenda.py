"""Which leg of which case is followed next."""

import heapq
from collections.abc import Iterable
from enum import IntEnum, auto
from itertools import count

from fuzzproto.mutate.index import MutationIndex, focus_of
from fuzzproto.session.case import Case, Focus

_LARGEST_CASE = 1 << 14  # bytes; following a longer one would spend its time on copying and scanning
_MOST_WAITING = 20_000


class Rank(IntEnum):
    RECORDED = auto()
    SOLVED = auto()
    PIONEER = auto()  # the first case to reach some block
    AFTER_A_PIONEER = auto()
    OTHER = auto()


class Agenda:
    def __init__(self, mutation_index: MutationIndex) -> None:
        self._mutation_index = mutation_index
        self._waiting: list[tuple[Rank, int, Case]] = []
        self._order = count()
        self._known: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, case: Case, rank: Rank) -> None:
        """The leg that was last changed. One that has led somewhere new may have changed how the next is handled."""
        position, moves = focus_of(case).position, case.moves
        self._add(case, [position], rank)
        if rank in (Rank.SOLVED, Rank.PIONEER):
            self._add(case, range(position + 1, len(moves))[:1], Rank.AFTER_A_PIONEER)

    def put_back(self, case: Case) -> None:
        heapq.heappush(self._waiting, (Rank.PIONEER, next(self._order), case))

    def next(self) -> Case:
        """Its focus is on the leg."""
        return heapq.heappop(self._waiting)[-1]

    def _add(self, case: Case, positions: Iterable[int], rank: Rank) -> None:
        for position in positions if self._mutation_index.size(case) <= _LARGEST_CASE else ():
            key = hash(case.moves[: position + 1])
            if key not in self._known and (len(self._waiting) < _MOST_WAITING or rank < Rank.OTHER):
                self._known.add(key)
                heapq.heappush(self._waiting, (rank, next(self._order), case._replace(focus=Focus(position))))
