"""The priority queue of the legs that are waiting to be traced."""

import heapq
from collections.abc import Iterable
from enum import IntEnum, auto
from itertools import count

from fuzzproto.mutate.index import MutationIndex, focus_of
from fuzzproto.session.case import Case, Focus

_LARGEST_CASE = 1 << 14  # bytes; tracing a longer one would spend its time on copying and scanning
_MOST_WAITING = 20_000


class Rank(IntEnum):
    RECORDED = auto()
    SOLVED = auto()
    NEW_COVERAGE = auto()  # the first case to reach some block
    AFTER_NEW_COVERAGE = auto()
    OTHER = auto()


class Worklist:
    def __init__(self, mutation_index: MutationIndex) -> None:
        self._mutation_index = mutation_index
        self._waiting: list[tuple[Rank, int, Case]] = []
        self._order = count()
        self._known: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, case: Case, rank: Rank) -> None:
        """Queues the leg that was last changed.

        If it reached new code, also the next leg, which may now be handled differently.
        """
        position, moves = focus_of(case).position, case.moves
        self._add(case, [position], rank)
        if rank in (Rank.SOLVED, Rank.NEW_COVERAGE):
            self._add(case, range(position + 1, len(moves))[:1], Rank.AFTER_NEW_COVERAGE)

    def put_back(self, case: Case) -> None:
        heapq.heappush(self._waiting, (Rank.NEW_COVERAGE, next(self._order), case))

    def next(self) -> Case:
        """Takes the most urgent case. Its focus says which leg to trace."""
        _rank, _order, case = heapq.heappop(self._waiting)
        return case

    def _add(self, case: Case, positions: Iterable[int], rank: Rank) -> None:
        if self._mutation_index.size(case) > _LARGEST_CASE:
            return
        for position in positions:
            key = hash(case.moves[: position + 1])
            if key not in self._known and (len(self._waiting) < _MOST_WAITING or rank < Rank.OTHER):
                self._known.add(key)
                heapq.heappush(self._waiting, (rank, next(self._order), case._replace(focus=Focus(position))))
