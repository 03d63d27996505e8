"""Each case that reached a new place, with the edits that did so for another. Two conditions often guard one place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fuzzproto.evolve.corpus import Entry
from fuzzproto.evolve.sources.base import Queue
from fuzzproto.evolve.sources.offspring import TOKEN_CROSSOVER
from fuzzproto.mutate.index import MutationIndex, focus_of, offspring
from fuzzproto.session.case import Case, Focus
from fuzzproto.session.edits import Edit

_MOST_EDITS = 4  # of a donor
_MOST_DONORS = 200  # for a leg


class Pairs(Queue):
    def __init__(self, share: float, mutation_index: MutationIndex) -> None:
        super().__init__(share)
        self._mutation_index = mutation_index
        self._donors: defaultdict[tuple[int, int], list[Sequence[Edit]]] = defaultdict(list)

    def admit(self, entry: Entry) -> None:
        position = focus_of(entry.case).position
        move = entry.case.moves[position]
        if entry.is_major and move.edits:
            donors = self._donors[move[:2]]
            self.add(self._cases(entry.case, position, donors), is_urgent=entry.is_opening)
            if len(move.edits) <= _MOST_EDITS and len(donors) < _MOST_DONORS:
                donors.append(move.edits)

    def _cases(self, parent: Case, position: int, donors: Sequence[Sequence[Edit]]) -> Iterator[Case]:
        moves = parent.moves
        fields, edited = self._mutation_index[moves[position][:2]], {edit.token for edit in moves[position].edits}
        foreign = (tuple(edit for edit in edits if edit.token not in edited) for edits in donors)
        for edits in filter(None, dict.fromkeys(foreign)):
            move = moves[position]
            for token, change in (edit for edit in edits if edit.token in fields.sites):
                move = fields.changed(move, token, change)
            changed = (*moves[:position], move, *moves[position + 1 :])
            yield offspring(parent, changed, TOKEN_CROSSOVER, Focus(position, edits[-1].token))
