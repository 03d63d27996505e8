"""The sessions under test, as the messages and fields that can be mutated."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from fuzzproto.session.case import Case, Move, Moves, clean_moves
from fuzzproto.session.derived import Computed
from fuzzproto.session.edits import WHOLE_LEG, Edit, Repeat
from fuzzproto.session.encodings import encoding_named
from fuzzproto.session.model import Kind, Length, Session, Side, Token, walk
from fuzzproto.session.numbers import Codec
from fuzzproto.session.render import FlatMessage

LARGEST_DATAGRAM = 65507
LARGEST_GROWTH = 1 << 21
FOLLOWING_LEGS = 16  # legs played after the last mutated one, so that a long recording does not slow every case
_SAMPLE = 768


class FieldInfo(NamedTuple):
    """All that a heuristic may know of a token. Tokens with equal infos share one cached list of changes."""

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
    encoding: str = ""  # of a group, whose `data` is then its encoded bytes
    typed: str = ""
    is_outermost: bool = False  # a typed value that no other value of its format holds


class FieldSite(NamedTuple):
    """A token that may be mutated."""

    token: int
    info: FieldInfo
    weight: float


class MessageSite(NamedTuple):
    """A leg that may be mutated. `moves` play its session as recorded, and `position` is its index among them."""

    moves: Moves
    position: int
    size: int
    sites: tuple[FieldSite, ...]
    token_sizes: dict[int, int]

    @property
    def move(self) -> Move:
        return self.moves[self.position]

    def grown(self, edits: Sequence[Edit]) -> int:
        """An upper bound on the leg's size after these edits.

        It assumes that a repeated group holds every other edit.
        """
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

    def with_moves(self, *moves: Move) -> Moves:
        """The clean connection, with these moves in this leg's place."""
        at = self.position
        return self.moves[:at] + moves + self.moves[at + 1 : at + 1 + FOLLOWING_LEGS]

    def case(self, heuristic: str, *connections: Moves) -> Case:
        move = self.moves[self.position]
        return Case(connections, move.session, move.leg, heuristic)

    def edited(self, heuristic: str, edit: Edit) -> Case:
        move = self.moves[self.position]
        return Case((self.with_moves(Move(move.session, move.leg, (edit,))),), move.session, move.leg, heuristic)


class Seeds:
    def __init__(self, sessions: Sequence[Session], side: Side, datagrams: bool, largest: int | None = None) -> None:
        """`largest` is the transport's `largest_message`."""
        self.sessions, self.side, self.datagrams, self.largest = sessions, side, datagrams, largest
        self.connections = [moves for moves in clean_moves(sessions, side) if moves]
        # A leg is left out if an earlier session reaches it by the very same bytes.
        self.message_sites: list[MessageSite] = []
        self.by_leg: dict[tuple[int, int], MessageSite] = {}
        histories: dict[tuple[int, str, tuple[FieldSite, ...]], int] = {}
        for moves in self.connections:
            history = -1
            for position, move in enumerate(moves):
                flat = FlatMessage(sessions[move.session].legs[move.leg])
                sites = sites_of(flat, datagrams, largest)
                sizes = {site.token: len(site.info.data) for site in sites}
                message_site = MessageSite(moves, position, len(flat.recorded), sites, sizes)
                self.by_leg[move.session, move.leg] = message_site
                asked = sessions[move.session].legs[move.leg - 1].name if side is Side.SERVER else ""
                history = histories.setdefault((history, asked, sites), len(self.message_sites))
                if history == len(self.message_sites):
                    self.message_sites.append(message_site)

    def room(self, message_site: MessageSite) -> int:
        return _room(message_site.size, self.datagrams, self.largest)


def _room(size: int, datagrams: bool, largest: int | None) -> int:
    return (largest or LARGEST_DATAGRAM) - size if datagrams else largest or LARGEST_GROWTH


def sites_of(flat: FlatMessage, datagrams: bool, largest: int | None = None) -> tuple[FieldSite, ...]:
    room = _room(len(flat.recorded), datagrams, largest)
    limits = [item for item in flat.computed if isinstance(item.rule, Length) and item.codec.largest]
    weights = _weights(flat)
    sites = []
    for number, token in flat.tokens.items():
        if not weights[number] or (_is_alias(flat, token) and not token.dictionary):
            continue
        start, end = flat.spans[number]
        inside, data = flat.leaves[start:end], flat.data(number)
        tail = 0
        for leaf in reversed(inside if token.children else ()):
            if leaf.kind is not Kind.DELIMITER:
                break
            tail += len(leaf.data)
        info = FieldInfo(
            token.kind,
            data,
            token.codec,
            is_text=token.is_text,
            is_leg=number == WHOLE_LEG,
            holds_derived=bool(token.children) and any(map(_is_derived, inside)),
            tail=tail,
            room=int(room / _expansion(flat, start, 0)),
            fit=_fit(flat, limits, start, end, room),
            dictionary=token.dictionary,
            name=token.name,
            encoding=token.encoding,
            typed=token.typed,
            is_outermost=_is_outermost(flat, token),
        )
        sites.append(FieldSite(number, info, weights[number]))
    # Values come first: a parser copies and converts them, while it only compares a leading keyword.
    # Among them, typed ones do: they are the application's own data, which would wait behind all the headers.
    return tuple(sorted(sites[1:] + sites[:1], key=lambda site: (-site.weight, not site.info.typed)))


def _is_derived(leaf: Token) -> bool:
    """Text in an encoding is replaced like other text, since its decoder is one more parser."""
    return bool(leaf.rule or (leaf.encoding and not leaf.is_text))


def _fit(flat: FlatMessage, limits: Sequence[Computed], start: int, end: int, room: int) -> int:
    fit = int(room / _expansion(flat, start, 0))
    for item in limits:
        low, high = flat.seen_from(item.start, start, end) if start >= flat.sent else (start, end)
        if item.start <= low and high <= item.end and isinstance(rule := item.rule, Length):
            spare = ((item.codec.largest or 0) - rule.value(flat.pieces[item.start : item.end])) * (rule.unit or 1)
            fit = min(fit, int(spare / _expansion(flat, start, item.start)))
    return fit


def _expansion(flat: FlatMessage, at: int, outer: int) -> float:
    """How many bytes a letter at one leaf takes in the layer of another."""
    factor = 1.0
    while at >= flat.sent and (layer := flat.layer_of(at)).start > outer:
        factor *= _letter_size(flat.tokens[layer.holder].encoding)
        at, _ = flat.spans[layer.holder]
    return factor


@cache
def _letter_size(encoding: str) -> float:
    return max(1.0, len(encoding_named(encoding).encode(b"A" * _SAMPLE)) / _SAMPLE)


def _is_outermost(flat: FlatMessage, token: Token) -> bool:
    holder = flat.parents.get(token.id) if token.typed else None
    while holder and holder.typed != token.typed:
        holder = flat.parents.get(holder.id)
    return bool(token.typed) and not holder


def _is_alias(flat: FlatMessage, token: Token) -> bool:
    """Whether it is a group that only gives another token a second name."""
    if token.id == WHOLE_LEG or not token.children or token.encoding or token.typed:
        return False
    return len(token.children) == 1 or flat.spans[token.id] == flat.spans[WHOLE_LEG]


def _weights(flat: FlatMessage) -> dict[int, float]:
    """A group's weight passes to what it holds. What is frozen gets none, and nor does any group around it."""
    weights = {WHOLE_LEG: 1.0}
    tokens = list(walk(flat.tokens[WHOLE_LEG].children))
    for token in tokens:
        weights[token.id] = 0.0 if token.frozen else weights[flat.parents[token.id].id] * token.weight
    for token in tokens:
        holder = token.id
        while token.frozen and holder != WHOLE_LEG:
            weights[holder := flat.parents[holder].id] = 0
    return weights
