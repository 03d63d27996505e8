"""Each binary message that reached new code, with bodies of other shapes. The message after it gets them too."""

from collections.abc import Iterable, Iterator

from fuzzproto.mutate.index import child_of, focus_of
from fuzzproto.mutate.shapes import ShapeTable
from fuzzproto.session.case import Case, Focus
from fuzzproto.session.edits import Edit
from fuzzproto.stages.base import QueueStage, StageContext
from fuzzproto.stages.corpus import CorpusEntry, Provenance

NAME = "reshape"
_ITEM_TYPES = range(1, 48)
_MOST_EDITS = 6  # of a parent's move


class ReshapeStage(QueueStage):
    share = 0.6

    def __init__(self, context: StageContext) -> None:
        super().__init__()
        self._index, self._shapes = context.index, ShapeTable(context.index)
        self._filled: set[tuple[object, ...]] = set()

    @staticmethod
    def applies(context: StageContext) -> bool:
        return context.is_guided and context.plan.guided_weights[NAME] > 0

    def on_new_entry(self, entry: CorpusEntry) -> None:
        case, moves = entry.case, entry.case.moves
        if not entry.is_promising:
            return
        position = focus_of(case).position
        is_recorded = entry.provenance is Provenance.RECORDED
        for at in (
            range(len(moves)) if is_recorded else range(position, min(len(moves), position + 1 + entry.is_opening))
        ):
            gaps, others = self._shapes[moves[at].leg_id]
            if len(moves[at].edits) <= _MOST_EDITS:
                self.add(self._cases(case, at, (*gaps, *others)), is_urgent=entry.is_opening)
        self._fill_gaps(case, position)

    def _fill_gaps(self, case: Case, position: int) -> None:
        """A zero that has led somewhere new may have been the length of a list."""
        move = case.moves[position]
        for gap in (edit for edit in move.edits if edit in self._shapes[move.leg_id].gaps):
            rest = move._replace(edits=tuple(edit for edit in move.edits if edit != gap))
            if (
                key := (move.leg_id, gap, len(rest.edits), any(each.edits for each in case.moves[:position]))
            ) not in self._filled:
                self._filled.add(key)
                parent = case.with_moves((*case.moves[:position], rest, *case.moves[position + 1 :]))
                self.add(self._cases(parent, position, self._shapes.lists_of_one(gap, _ITEM_TYPES)), is_urgent=True)

    def _cases(self, parent: Case, position: int, edits: Iterable[Edit]) -> Iterator[Case]:
        moves = parent.moves
        fields = self._index[moves[position].leg_id]
        for token, change in edits:
            move = fields.changed(moves[position], token, change)
            yield child_of(parent, (*moves[:position], move, *moves[position + 1 :]), NAME, Focus(position, token))
