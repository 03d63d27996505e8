"""What the stages mutate: the tokens of each leg that may be changed, and their values in a case."""

from collections.abc import Sequence
from functools import cached_property

from fuzzproto.mutate.compound_tokens import CompoundToken, compound_tokens_in
from fuzzproto.mutate.sites import FieldSite, MessageSite, Seeds
from fuzzproto.session.case import Case, Focus, Move, Moves
from fuzzproto.session.edits import Change, Edit, Splice, replace
from fuzzproto.session.model import Kind, Span, Token, walk
from fuzzproto.session.render import FlatMessage

_FOLDED = 256  # a value up to this size is held in one edit
_MOST_GROWTH = 1 << 16


class MessageFields:
    """The tokens of one leg that may be changed."""

    def __init__(self, message_site: MessageSite, flat: FlatMessage, room: int) -> None:
        self.message_site, self.flat = message_site, flat
        self._room = min(room, _MOST_GROWTH)
        self.sites = {site.token: site for site in message_site.sites}
        # In wire order. Changing one of them leaves every derived token to be repaired.
        plain = (leaf.id for leaf in flat.leaves if not leaf.rule and not leaf.encoding)
        self.plain = [self.sites[token] for token in plain if token in self.sites]
        self.values = [site for site in self.plain if site.info.kind is not Kind.DELIMITER]

    @cached_property
    def portable(self) -> list[FieldSite]:
        """The tokens whose bytes stay right wherever they are put."""
        return [
            site for site in self.message_site.sites if site.info.data and self._is_whole(self.flat.tokens[site.token])
        ]

    @cached_property
    def compound_tokens(self) -> list[CompoundToken]:
        return list(compound_tokens_in(self.flat, self.sites))

    def value(self, move: Move, token: int) -> bytes:
        info = self.sites[token].info
        data = info.data
        for edit in move.edits:
            if edit.token == token:
                data = edit.change.apply(data, info.codec)
        return data

    def changed(self, move: Move, token: int, change: Change) -> Move:
        """The move as it is, if the leg would grow too large."""
        edits, leaf = (*move.edits, Edit(token, change)), self.flat.tokens[token]
        if change.growth(max(1, len(self.sites[token].info.data))) > 0 and not self.message_site.fits(
            edits, move.times, self._room
        ):
            return move
        if isinstance(change, Splice) and not (leaf.rule or leaf.children):
            own = [edit.change for edit in move.edits if edit.token == token]
            if own and all(isinstance(each, Splice) and each.size <= _FOLDED for each in (*own, change)):
                value = change.apply(self.value(move, token), None)
                edits = (*(edit for edit in move.edits if edit.token != token), Edit(token, replace(value)))
        return Move(move.session, move.leg, edits, move.delivery, move.cuts, move.times, move.omitted)

    def _is_whole(self, token: Token) -> bool:
        (start, end), spans = self.flat.spans[token.id], self.flat.spans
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


class MutationIndex(dict[tuple[int, int], MessageFields]):
    """By session and leg."""

    def __init__(self, seeds: Seeds, flat_legs: Sequence[Sequence[FlatMessage]]) -> None:
        self.seeds, self.flat_legs = seeds, flat_legs

    def __missing__(self, leg_id: tuple[int, int]) -> MessageFields:
        (session, leg), site = leg_id, self.seeds.by_leg[leg_id]
        self[leg_id] = fields = MessageFields(site, self.flat_legs[session][leg], self.seeds.room(site))
        return fields

    def varied(self, parent: Case, heuristic: str, focus: Focus, change: Change) -> Case:
        """The parent with one more change."""
        moves, at = parent.moves, focus.position
        assert focus.token is not None
        move = self[moves[at].leg_id].changed(moves[at], focus.token, change)
        return child_of(parent, (*moves[:at], move, *moves[at + 1 :]), heuristic, focus)

    def size(self, case: Case) -> int:
        """Roughly, in bytes."""
        return sum(
            self[move.leg_id].message_site.grown(move.edits) * move.times
            for moves in case.connections
            for move in moves
        )


def child_of(parent: Case, moves: Moves, heuristic: str, focus: Focus) -> Case:
    """It is counted under the leg of its focus, if that is of the parent's session, whose greeting it still expects."""
    move = moves[focus.position]
    leg = move.leg if move.session == parent.session else parent.leg
    connections = (moves, *parent.connections[1:])
    return Case(
        connections,
        parent.session,
        leg,
        heuristic,
        seed=parent.seed,
        focus=focus,
        parent=parent.parent,
        family=heuristic,
    )


def focus_of(case: Case) -> Focus:
    """A case of the plan, or from another run, has none of its own."""
    moves = case.moves
    if case.focus and case.focus.position < len(moves):
        return case.focus
    edited = [Focus(at, move.edits[-1].token) for at, move in enumerate(moves) if move.edits]
    own = [Focus(at) for at, move in enumerate(moves) if move.leg == case.leg]
    return (edited or own or [Focus(0)])[0]
