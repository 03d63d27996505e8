"""After a change that the target has accepted, tries the messages that have reached new code elsewhere.

A second account or another mode often shows only in what is allowed afterwards.
"""

import heapq
from bisect import insort
from collections.abc import Iterator
from itertools import count, islice

from fuzzproto.mutate.index import child_of, focus_of
from fuzzproto.session.case import Case, Delivery, Focus, Move
from fuzzproto.stages.base import Stage, StageContext
from fuzzproto.stages.corpus import CorpusEntry

NAME = "carry-forward"
_MOST_MOVES = 256  # that have reached new code
_LARGEST_MOVE = 2048  # bytes
_EXTRA_MOVES = 4  # beyond the longest recording


class CarryForwardStage(Stage):
    """Each pair of a gain and a move is tried once. Gains take turns, and larger and earlier ones get more of them."""

    share = 0.6

    def __init__(self, context: StageContext) -> None:
        self._index = context.index
        self._longest = max(map(len, context.index.seeds.connections)) + _EXTRA_MOVES
        self._moves: list[tuple[int, int, Move]] = []  # the largest gain first
        self._waiting: list[tuple[float, int, float, Iterator[Case | None]]] = []
        self._order, self._turn = count(), 0.0

    @staticmethod
    def applies(context: StageContext) -> bool:
        has_state = any(len(moves) > 1 for moves in context.index.seeds.connections)
        return context.is_guided and has_state and context.plan.guided_weights[NAME] > 0

    def on_new_entry(self, entry: CorpusEntry) -> None:
        case, position = entry.case, focus_of(entry.case).position
        move = case.moves[position]
        if not entry.is_promising or not move.edits:
            return
        if (
            move.delivery is Delivery.NORMAL
            and self._index[move.leg_id].message_site.grown(move.edits) <= _LARGEST_MOVE
        ):
            insort(self._moves, (-entry.new_points, next(self._order), move._replace(times=1, cuts=())))
            del self._moves[_MOST_MOVES:]
        if entry.is_accepted and len(case.moves) < self._longest:
            gap = (1 + position) / entry.new_points
            heapq.heappush(self._waiting, (self._turn + gap, next(self._order), gap, self._cases(case, position)))

    def next_cases(self, most: int) -> list[Case]:
        """A gain that has been tried with all moves so far waits for further ones."""
        for _ in range(min(len(self._waiting), most)):
            self._turn, order, gap, cases = self._waiting[0]
            some = list(islice(iter(cases.__next__, None), most))
            heapq.heapreplace(self._waiting, (self._turn + gap * (1 if some else 4), order, gap, cases))
            if some:
                return some
        return []

    def _cases(self, parent: Case, position: int) -> Iterator[Case | None]:
        """It never ends, and yields None when it has nothing for now."""
        tried: set[int] = set()
        while True:
            for _, order, move in [each for each in self._moves if each[1] not in tried]:
                tried.add(order)
                yield self._joined(parent, position, move)
            yield None

    def _joined(self, parent: Case, position: int, move: Move) -> Case:
        """In the place of its own leg if that comes later. Otherwise last, though before a farewell."""
        moves = parent.moves
        own = next((at for at in range(position + 1, len(moves)) if moves[at].leg_id == move.leg_id), None)
        at = max(position + 1, len(moves) - 1) if own is None else own
        return child_of(parent, (*moves[:at], move, *moves[at + (own is not None) :]), NAME, Focus(at))
