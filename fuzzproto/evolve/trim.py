"""Takes from a case what it does not need to reach its features."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fuzzproto.session.case import Case, Delivery, Focus, Move, Moves
from fuzzproto.session.edits import Change, Edit, Repeat, Splice
from fuzzproto.session.subtree import SubtreeEdit
from fuzzproto.triage.search import fewest, smallest

_SHORT = 32  # bytes


class Trimmer:
    """It keeps the recorded legs after the change, since what was reached may matter only to them.

    A long run is cut to the shortest that still has its effect. That tries the sizes on both sides of a limit.
    """

    def __init__(self, case: Case, reaches: Callable[[Case], bool], most_trials: int) -> None:
        self._best, self._reaches, self._trials_left = case, reaches, most_trials

    def trim(self) -> Case:
        if len(self._best.connections) > 1:
            self._accept(self._best._replace(connections=self._best.connections[:1]))
        self._drop_repeated_moves()
        edits = sum(len(move.edits) for move in self._moves)
        for at, move in enumerate(self._moves):
            if not self._accept_move(at, delivery=Delivery.NORMAL, cuts=(), times=1) and move.times > 2:
                smallest(2, move.times, partial(self._accept_times, at))
            if edits > 1:
                fewest(move.edits, partial(self._accept_edits, at))
            for index in range(len(self._moves[at].edits)):
                self._shrink(at, index)
        return self._best

    @property
    def _moves(self) -> Moves:
        return self._best.moves

    def _drop_repeated_moves(self) -> None:
        for at in reversed(range(len(self._moves))):
            moves, focus = self._moves, self._best.focus
            if sum(other[:2] == moves[at][:2] for other in moves) > 1:
                if focus and focus.position >= at:
                    focus = focus._replace(position=focus.position - 1) if focus.position > at else None
                self._accept(self._with(moves[:at] + moves[at + 1 :], focus))

    def _shrink(self, at: int, index: int) -> None:
        def accept(change: Change) -> bool:
            edits = self._moves[at].edits
            return self._accept_edits(at, (*edits[:index], Edit(edits[index].token, change), *edits[index + 1 :]))

        match change := self._moves[at].edits[index].change:
            case Repeat(times) if times > 3:
                smallest(2, times, lambda fewer: accept(Repeat(fewer)))
            case Splice(pattern, size, start, end) if size > _SHORT and end in (None, start):
                if not isinstance(change, SubtreeEdit):
                    smallest(1, size, lambda less: accept(replace(change, pattern=pattern[:less], size=less)))

    def _accept_edits(self, at: int, edits: tuple[Edit, ...]) -> bool:
        return self._accept_move(at, edits=edits)

    def _accept_times(self, at: int, times: int) -> bool:
        return self._accept_move(at, times=times)

    def _accept_move(self, at: int, **changes: object) -> bool:
        move: Move = self._moves[at]._replace(**changes)  # type: ignore[arg-type]
        return self._accept(self._with((*self._moves[:at], move, *self._moves[at + 1 :]), self._best.focus))

    def _with(self, moves: Moves, focus: Focus | None) -> Case:
        return self._best._replace(connections=(moves, *self._best.connections[1:]), focus=focus)

    def _accept(self, case: Case) -> bool:
        if case == self._best:
            return True
        self._trials_left -= 1
        if self._trials_left < 0 or not self._reaches(case):
            return False
        self._best = case
        return True
