"""The sessions under test, seen as places at which to mutate."""

from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.session.case import Case, Connection, Move, clean_moves
from fuzzproto.session.edits import WHOLE_LEG, Edit, Repeat
from fuzzproto.session.model import Kind, Length, Session, Side, Token, walk
from fuzzproto.session.numbers import Codec
from fuzzproto.session.render import Layout

LARGEST_DATAGRAM = 65507
LARGEST_GROWTH = 1 << 21
AFTERMATH = 16  # legs played after the last mutated one, so that a long recording does not slow every case


class Shape(NamedTuple):
    """All that a heuristic may know of a token. Tokens of one shape share their list of changes."""

    kind: Kind
    data: bytes
    codec: Codec | None
    is_text: bool
    is_leg: bool
    holds_derived: bool  # a group with lengths or the like inside, which replacing it would destroy
    tail: int  # the size of the delimiters that end a group
    room: int  # how much it can grow and still be sent
    fit: int  # how much it can grow before a length that counts it overflows
    dictionary: tuple[bytes, ...]
    name: str


class Site(NamedTuple):
    token: int
    shape: Shape
    weight: float


class Spot(NamedTuple):
    """A leg that we send: `position` is its place in the session's clean `moves`."""

    moves: Connection
    position: int
    size: int
    sites: tuple[Site, ...]
    token_sizes: dict[int, int]

    @property
    def move(self) -> Move:
        return self.moves[self.position]

    def grown(self, edits: Sequence[Edit]) -> int:
        """The most that the leg can come to, which is when a repeated group holds every other edit."""
        size, sizes = self.size, self.token_sizes
        for token, change in edits:
            if not isinstance(change, Repeat) and (growth := change.growth(sizes.get(token, 0))) > 0:
                size += growth
        for token, change in edits:
            if isinstance(change, Repeat) and change.times:
                size += change.growth(sizes.get(token, 0) + size - self.size)
        return size

    def fits(self, edits: Sequence[Edit], times: int, room: int) -> bool:
        return self.grown(edits) * times <= self.size + room

    def with_moves(self, *moves: Move) -> Connection:
        """The clean connection, with these moves in this leg's place."""
        at = self.position
        return self.moves[:at] + moves + self.moves[at + 1 : at + 1 + AFTERMATH]

    def case(self, heuristic: str, *connections: Connection) -> Case:
        move = self.moves[self.position]
        return Case(connections, move.session, move.leg, heuristic)

    def edited(self, heuristic: str, edit: Edit) -> Case:
        move = self.moves[self.position]
        return Case((self.with_moves(Move(move.session, move.leg, (edit,))),), move.session, move.leg, heuristic)


class Seeds:
    def __init__(self, sessions: Sequence[Session], side: Side, datagrams: bool) -> None:
        self.sessions, self.side, self.datagrams = sessions, side, datagrams
        self.connections = [moves for moves in clean_moves(sessions, side) if moves]
        self.spots: list[Spot] = []  # without those that an earlier session reaches by the very same bytes
        self.by_leg: dict[tuple[int, int], Spot] = {}
        histories: dict[tuple[int, str, tuple[Site, ...]], int] = {}
        for moves in self.connections:
            history = -1
            for position, move in enumerate(moves):
                layout = Layout(sessions[move.session].legs[move.leg])
                sites = sites_of(layout, datagrams)
                sizes = {site.token: len(site.shape.data) for site in sites}
                spot = Spot(moves, position, len(layout.recorded), sites, sizes)
                self.by_leg[move.session, move.leg] = spot
                asked = sessions[move.session].legs[move.leg - 1].name if side is Side.SERVER else ""
                history = histories.setdefault((history, asked, sites), len(self.spots))
                if history == len(self.spots):
                    self.spots.append(spot)

    def room(self, spot: Spot) -> int:
        return _room(spot.size, self.datagrams)


def _room(size: int, datagrams: bool) -> int:
    return LARGEST_DATAGRAM - size if datagrams else LARGEST_GROWTH


def sites_of(layout: Layout, datagrams: bool) -> tuple[Site, ...]:
    room = _room(len(layout.recorded), datagrams)
    spare = [
        (
            item.start,
            item.end,
            item.codec.largest - sum(map(len, layout.pieces[item.start : item.end])) - item.rule.plus,
        )
        for item in layout.computed
        if isinstance(item.rule, Length) and item.codec.largest
    ]
    weights = _weights(layout)
    sites = []
    for number, token in layout.tokens.items():
        if not weights[number] or (_is_doubled(layout, token) and not token.dictionary):
            continue
        start, end = layout.spans[number]
        inside, data = layout.leaves[start:end], layout.data(number)
        tail = 0
        for leaf in reversed(inside if token.children else ()):
            if leaf.kind is not Kind.DELIMITER:
                break
            tail += len(leaf.data)
        shape = Shape(
            token.kind,
            data,
            token.codec,
            is_text=token.is_text,
            is_leg=number == WHOLE_LEG,
            holds_derived=bool(token.children) and any(leaf.rule for leaf in inside),
            tail=tail,
            room=room,
            fit=min([room, *(left for low, high, left in spare if low <= start and end <= high)]),
            dictionary=token.dictionary,
            name=token.name,
        )
        sites.append(Site(number, shape, weights[number]))
    # Values come first: a parser copies and converts them, while it only compares a leading keyword.
    return tuple(sorted(sites[1:] + sites[:1], key=lambda site: -site.weight))


def _is_doubled(layout: Layout, token: Token) -> bool:
    """Whether it is a group that only gives another token a second name."""
    if token.id == WHOLE_LEG or not token.children:
        return False
    return len(token.children) == 1 or layout.spans[token.id] == layout.spans[WHOLE_LEG]


def _weights(layout: Layout) -> dict[int, float]:
    """A group's weight passes to what it holds. What is frozen gets none, and nor does any group around it."""
    weights = {WHOLE_LEG: 1.0}
    tokens = list(walk(layout.tokens[WHOLE_LEG].children))
    for token in tokens:
        weights[token.id] = weights[layout.parents[token.id].id] * token.weight * (not token.frozen)
    for token in tokens:
        holder = token.id
        while token.frozen and holder != WHOLE_LEG:
            weights[holder := layout.parents[holder].id] = 0
    return weights
