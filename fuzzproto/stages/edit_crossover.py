"""Each case that reached new code, with the edits that did so for another. Two conditions often guard one branch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fuzzproto.mutate.index import child_of, focus_of
from fuzzproto.session.case import Case, Focus
from fuzzproto.session.edits import Edit
from fuzzproto.stages.base import QueueStage, StageContext
from fuzzproto.stages.corpus import CorpusEntry
from fuzzproto.stages.havoc import TOKEN_CROSSOVER

_MOST_EDITS = 4  # of a donor
_MOST_DONORS = 200  # for a leg


class EditCrossoverStage(QueueStage):
    share = 0.4

    def __init__(self, context: StageContext) -> None:
        super().__init__()
        self._index = context.index
        self._donors: defaultdict[tuple[int, int], list[Sequence[Edit]]] = defaultdict(list)

    @staticmethod
    def applies(context: StageContext) -> bool:
        return context.is_guided and context.plan.guided_weights[TOKEN_CROSSOVER] > 0

    def on_new_entry(self, entry: CorpusEntry) -> None:
        position = focus_of(entry.case).position
        move = entry.case.moves[position]
        if entry.is_promising and move.edits:
            donors = self._donors[move.leg_id]
            self.add(self._cases(entry.case, position, donors), is_urgent=entry.is_opening)
            if len(move.edits) <= _MOST_EDITS and len(donors) < _MOST_DONORS:
                donors.append(move.edits)

    def _cases(self, parent: Case, position: int, donors: Sequence[Sequence[Edit]]) -> Iterator[Case]:
        moves = parent.moves
        fields, edited = self._index[moves[position].leg_id], {edit.token for edit in moves[position].edits}
        foreign = (tuple(edit for edit in edits if edit.token not in edited) for edits in donors)
        for edits in filter(None, dict.fromkeys(foreign)):
            move = moves[position]
            for token, change in (edit for edit in edits if edit.token in fields.sites):
                move = fields.changed(move, token, change)
            changed = (*moves[:position], move, *moves[position + 1 :])
            yield child_of(parent, changed, TOKEN_CROSSOVER, Focus(position, edits[-1].token))
