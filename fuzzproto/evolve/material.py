"""What offspring are made of: the tokens of each leg that may be changed, and their values in a case."""

from collections.abc import Sequence
from functools import cached_property

from fuzzproto.evolve.phrases import Phrase, phrases_in
from fuzzproto.mutate.seeds import Seeds, Site, Spot
from fuzzproto.session.case import Case, Connection, Focus, Move
from fuzzproto.session.edits import Change, Edit, Splice, replace
from fuzzproto.session.model import Kind, Span, Token, walk
from fuzzproto.session.render import Layout

_FOLDED = 256  # a value up to this size is held in one edit
_MOST_GROWTH = 1 << 16


class Stock:
    """For one leg."""

    def __init__(self, spot: Spot, layout: Layout, room: int) -> None:
        self.spot, self.layout = spot, layout
        self._room = min(room, _MOST_GROWTH)
        self.sites = {site.token: site for site in spot.sites}
        # In wire order. Changing one of them leaves every derived token to be repaired.
        self.plain = [self.sites[leaf.id] for leaf in layout.leaves if leaf.id in self.sites and not leaf.rule]
        self.values = [site for site in self.plain if site.shape.kind is not Kind.DELIMITER]

    @cached_property
    def portable(self) -> list[Site]:
        """The tokens whose bytes stay right wherever they are put."""
        return [site for site in self.spot.sites if site.shape.data and self._is_whole(self.layout.tokens[site.token])]

    @cached_property
    def phrases(self) -> list[Phrase]:
        return list(phrases_in(self.layout, self.sites))

    def value(self, move: Move, token: int) -> bytes:
        shape = self.sites[token].shape
        data = shape.data
        for edit in move.edits:
            if edit.token == token:
                data = edit.change.apply(data, shape.codec)
        return data

    def changed(self, move: Move, token: int, change: Change) -> Move:
        """The move as it is, if the leg would grow too large."""
        edits, leaf = (*move.edits, Edit(token, change)), self.layout.tokens[token]
        if change.growth(max(1, len(self.sites[token].shape.data))) > 0 and not self.spot.fits(
            edits, move.times, self._room
        ):
            return move
        if isinstance(change, Splice) and not (leaf.rule or leaf.children):
            own = [edit.change for edit in move.edits if edit.token == token]
            if own and all(isinstance(each, Splice) and each.size <= _FOLDED for each in (*own, change)):
                value = change.apply(self.value(move, token), None)
                edits = (*(edit for edit in move.edits if edit.token != token), Edit(token, replace(value)))
        return Move(move.session, move.leg, edits, *move[3:])

    def _is_whole(self, token: Token) -> bool:
        (start, end), spans = self.layout.spans[token.id], self.layout.spans
        return not token.rule and all(
            not part.wrapped
            and (
                part.rule is None
                or (
                    isinstance(part.rule, Span) and start <= spans[part.rule.first][0] < spans[part.rule.last][1] <= end
                )
            )
            for part in walk([token])
        )


class Material(dict[tuple[int, int], Stock]):
    """By session and leg."""

    def __init__(self, seeds: Seeds, layouts: Sequence[Sequence[Layout]]) -> None:
        self.seeds, self._layouts = seeds, layouts

    def __missing__(self, place: tuple[int, int]) -> Stock:
        spot = self.seeds.by_leg[place]
        self[place] = stock = Stock(spot, self._layouts[place[0]][place[1]], self.seeds.room(spot))
        return stock

    def varied(self, parent: Case, heuristic: str, focus: Focus, change: Change) -> Case:
        """The parent with one more change."""
        moves, at = parent.connections[0], focus.position
        assert focus.token is not None
        move = self[moves[at][:2]].changed(moves[at], focus.token, change)
        return offspring(parent, (*moves[:at], move, *moves[at + 1 :]), heuristic, focus)

    def size(self, case: Case) -> int:
        """Roughly, in bytes."""
        return sum(self[move[:2]].spot.grown(move.edits) * move.times for moves in case.connections for move in moves)


def offspring(parent: Case, moves: Connection, heuristic: str, focus: Focus) -> Case:
    """It is counted under the leg of its focus, if that is of the parent's session, whose greeting it still expects."""
    move = moves[focus.position]
    leg = move.leg if move.session == parent.session else parent.leg
    connections = (moves, *parent.connections[1:])
    return Case(connections, parent.session, leg, heuristic, seed=parent.seed, focus=focus, parent=parent.parent)


def focus_of(case: Case) -> Focus:
    """A case of the plan, or from another run, has none of its own."""
    moves = case.connections[0]
    if case.focus and case.focus.position < len(moves):
        return case.focus
    edited = [Focus(at, move.edits[-1].token) for at, move in enumerate(moves) if move.edits]
    own = [Focus(at) for at, move in enumerate(moves) if move.leg == case.leg]
    return (edited or own or [Focus(0)])[0]
