"""Turns a leg and its edits into bytes, computing derived tokens from the inside out."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import accumulate, starmap
from operator import attrgetter
from typing import Any, NamedTuple

from fuzzproto.session.checksums import checksum_named
from fuzzproto.session.derived import Computed, Encoded, compute_fields, inside_out
from fuzzproto.session.edits import WHOLE_LEG, Change, Edit, Repeat
from fuzzproto.session.encodings import decoded, encoding_named
from fuzzproto.session.model import (
    Address,
    Calculated,
    Checksum,
    Count,
    CounterRule,
    Echo,
    Kind,
    Leg,
    Port,
    Session,
    Span,
    Token,
    walk,
)
from fuzzproto.session.numbers import U8

_RECENT = 3

LiveValues = Mapping[Any, bytes]  # by the rule that takes it: an Echo, a Port or an Address


class MessageLayer(NamedTuple):
    """The leaves that make up a leg, or the plain form of one of its encoded groups."""

    holder: int  # the id of that group, or WHOLE_LEG
    start: int
    end: int


class FlatMessage:
    """A leg flattened once into a list of leaves, so that rendering a case is a list copy and a join.

    Tokens are named by their ids. A leaf's index in `leaves` is called `at`, and `pieces` holds each leaf's bytes.

    An encoded group is one derived leaf. The leaves of its plain form make a layer of their own, behind the `sent`
    leaves of the leg itself. So their offsets lie beyond the end of `recorded`, in `expanded`.
    """

    def __init__(self, leg: Leg) -> None:
        self.name, self.action = leg.name, leg.action
        self.leaves: list[Token] = []
        self.tokens: dict[int, Token] = {}
        self.spans: dict[int, tuple[int, int]] = {}  # token id -> its range of leaves
        self.parents: dict[int, Token] = {}
        self._flatten(Token(WHOLE_LEG, Kind.GROUP, children=leg.tokens))
        self.sent = len(self.leaves)
        self.layers = {WHOLE_LEG: MessageLayer(WHOLE_LEG, 0, self.sent)}  # by holder
        for leaf in self.leaves:  # the list grows meanwhile
            if leaf.encoding:
                start = len(self.leaves)
                self._flatten_children(leaf)
                self.layers[leaf.id] = MessageLayer(leaf.id, start, len(self.leaves))
        self._layer_list = list(self.layers.values())
        self.pieces = [leaf.data for leaf in self.leaves]
        self.offsets = [0, *accumulate(map(len, self.pieces))]
        self.expanded = b"".join(self.pieces)
        self.recorded = self.expanded[: self.offsets[self.sent]]
        self.echoes = [(at, leaf.rule) for at, leaf in enumerate(self.leaves) if isinstance(leaf.rule, Echo)]
        self.endpoints = [(at, leaf) for at, leaf in enumerate(self.leaves) if isinstance(leaf.rule, Port | Address)]
        self._takes_live_values = bool(self.echoes or self.endpoints)
        self.counters = [(at, leaf.rule) for at, leaf in enumerate(self.leaves) if isinstance(leaf.rule, CounterRule)]
        self.computed = inside_out(
            self._computed(at, leaf)
            for at, leaf in enumerate(self.leaves)
            if leaf.encoding or isinstance(leaf.rule, Span)
        )
        self._recent: deque[tuple[Sequence[Edit], bytes]] = deque(maxlen=_RECENT)  # renderings
        self.elements = {item.at: self.siblings(item.rule) for item in self.computed if isinstance(item.rule, Count)}

    def _flatten(self, token: Token) -> None:
        start = len(self.leaves)
        if token.children and not token.encoding:
            self._flatten_children(token)
        else:
            self.leaves.append(token)
        self.tokens[token.id] = token
        self.spans[token.id] = (start, len(self.leaves))

    def _flatten_children(self, token: Token) -> None:
        for child in token.children:
            self.parents[child.id] = token
            self._flatten(child)

    def _computed(self, at: int, leaf: Token) -> Computed:
        if not isinstance(rule := leaf.rule, Span):
            _, start, end = self.layers[leaf.id]
            return Computed(at, start, end, Encoded(start, end - 1), encode=_encoder(leaf))
        (start, _), (_, end) = self.spans[rule.first], self.spans[rule.last]
        checksum = checksum_named(rule.algorithm).compute if isinstance(rule, Checksum) else None
        return Computed(at, start, end, rule, leaf.codec or U8, checksum)

    @cached_property
    def reach(self) -> dict[int, int]:
        """Edits are applied in this order: the last layer first, and within it by how many leaves they reach.

        So an edit of a group comes after the edits inside it, and an edit of a derived token after those of the tokens
        that it covers.
        """
        reach = {token: end - start for token, (start, end) in self.spans.items()}
        for item in self.computed:
            start, end = self.seen_from(item.at, item.start, item.end)
            reach[self.leaves[item.at].id] = max(end, item.at + 1) - min(start, item.at)
        if len(self.layers) == 1:
            return reach
        return {
            token: reach[token] - self.layer_of(at).start * len(self.leaves) for token, (at, _) in self.spans.items()
        }

    def layer_of(self, at: int) -> MessageLayer:
        return self._layer_list[bisect_right(self._layer_list, at, key=attrgetter("start")) - 1]

    def leaf_at(self, offset: int) -> int:
        """The leaf that holds this byte of `expanded`."""
        return min(bisect_right(self.offsets, offset), len(self.leaves)) - 1

    def token_at(self, offset: int) -> Token:
        return self.leaves[self.leaf_at(offset)]

    def places_of(self, offset: int) -> Iterator[tuple[MessageLayer, tuple[int, int]]]:
        """A byte of `expanded` in its own layer, and then the encoded group that holds it in each outer one."""
        layer = self.layer_of(self.leaf_at(offset))
        yield layer, (offset, offset + 1)
        while layer.start:
            group, layer = layer.holder, self.layer_of(self.spans[layer.holder][0])
            yield layer, self.extent(group)

    def seen_from(self, at: int, start: int, end: int) -> tuple[int, int]:
        """A range of leaves, or else the encoded group that holds it in the layer of leaf `at`, if there is one."""
        own = self.layer_of(at)
        while start >= own.end:
            start, end = self.spans[self.layer_of(start).holder]
        return start, end

    def covering(self, token: int) -> list[Computed]:
        """What has to be computed again when the token changes its size, innermost first."""
        places = [self.spans[token][0]]
        while places[-1] >= self.sent:
            places.append(self.spans[self.layer_of(places[-1]).holder][0])
        return [
            item
            for item in self.computed
            if not isinstance(item.rule, Count) and any(item.start <= at < item.end for at in places)
        ]

    @cached_property
    def named(self) -> dict[str, Token]:
        """The first and outermost token of each name."""
        return {token.name: token for token in reversed(list(walk([self.tokens[WHOLE_LEG]]))) if token.name}

    @cached_property
    def for_plugins(self) -> list[Token]:
        """The tokens that a plugin wraps or computes, inner ones first."""
        return [token for token in self.tokens.values() if token.wrapped or isinstance(token.rule, Calculated)]

    def suits_plugins_of(self, earlier: "FlatMessage") -> bool:
        """Whether this reading of a leg keeps the named fields of another, since plugins look for them."""

        def is_kept(name: str, old: Token) -> bool:
            new = self.named.get(name)
            if not new or self.data(new.id) != earlier.data(old.id):
                return False
            return new.codec == old.codec and (type(new.rule) is type(old.rule) or Kind.ECHO in (new.kind, old.kind))

        return not earlier.for_plugins or all(starmap(is_kept, earlier.named.items()))

    def siblings(self, rule: Count) -> list[int]:
        ids = [child.id for child in self.parents[rule.first].children]
        return ids[ids.index(rule.first) : ids.index(rule.last) + 1]

    def data(self, token: int) -> bytes:
        start, end = self.spans[token]
        return b"".join(self.pieces[start:end])

    def extent(self, token: int) -> tuple[int, int]:
        """The token's range of bytes in `expanded`."""
        start, end = self.spans[token]
        return self.offsets[start], self.offsets[end]

    def with_values(self, values: Mapping[str, bytes]) -> list[bytes]:
        """The bytes of each leaf, with new values for the named fields.

        A text field is split into words that all have its name. The first gets the value, and the rest are emptied.
        """
        pieces = self.pieces.copy()
        for at, leaf in enumerate(self.leaves):
            if leaf.name in values:
                parent = self.parents[leaf.id]
                is_later = at and parent.name == leaf.name == self.leaves[at - 1].name and parent.children[0] != leaf
                pieces[at] = b"" if is_later else values[leaf.name]
        for holder, start, end in self.layers.values():  # a value is given as it is sent
            group = self.tokens[holder]
            if group.encoding and group.name in values:
                plain = decoded(group.encoding, values[group.name])
                pieces[start:end] = [values[group.name] if plain is None else plain] + [b""] * (end - start - 1)
        return pieces

    def in_order(self, edits: Sequence[Edit]) -> list[Edit]:
        return sorted(edits, key=lambda edit: self.reach[edit.token])

    def render(
        self,
        edits: Sequence[Edit] = (),
        echoed: LiveValues | None = None,
        counter_offset: int = 0,
        values: Mapping[str, bytes] | None = None,
    ) -> bytes:
        """Returns the bytes to send.

        `echoed` holds the values of this conversation, and `values` new contents for named fields.
        `counter_offset` is how many more legs with a counter were sent before this one than in the recording.
        """
        if not edits and not (echoed and self._takes_live_values) and not counter_offset and not values:
            return self.recorded
        # The commonest case.
        if len(edits) == 1 and not (self.computed or self._takes_live_values or counter_offset or values):
            ((token, change),), whole = edits, self.recorded
            start, end = self.extent(token)
            return b"".join((whole[:start], change.apply(whole[start:end], self.tokens[token].codec), whole[end:]))
        if self._takes_live_values or counter_offset or values:
            return b"".join(self.resolve(edits, echoed, counter_offset, values)[: self.sent])
        for known, data in self._recent:  # the children of a case share its moves
            if known is edits:
                return data
        data = b"".join(self.resolve(edits)[: self.sent])
        if isinstance(edits, tuple):
            self._recent.appendleft((edits, data))
        return data

    def resolve(
        self,
        edits: Sequence[Edit] = (),
        echoed: LiveValues | None = None,
        counter_offset: int = 0,
        values: Mapping[str, bytes] | None = None,
    ) -> list[bytes]:
        """Like `render`, but returns the bytes of each leaf. All of an edited group's bytes are in its first leaf."""
        rendering = Rendering(self, echoed, counter_offset, values)
        for token, change in self.in_order(edits) if len(edits) > 1 else edits:
            rendering.edit(token, change)
        rendering.settle()
        return rendering.pieces


class Rendering:
    """A leg that is being rendered. Edits must be applied in the order that `FlatMessage.in_order` gives.

    An edit can pin a derived token: the token is computed once more, before that edit, and is then left alone.
    """

    __slots__ = ("_copies", "_flat", "_unpinned", "pieces")

    def __init__(
        self,
        flat: FlatMessage,
        echoed: LiveValues | None,
        counter_offset: int,
        values: Mapping[str, bytes] | None,
    ) -> None:
        leaves = flat.leaves
        pieces = flat.with_values(values) if values else flat.pieces.copy()
        for at, echo in flat.echoes:
            if echoed and (value := echoed.get(echo)) is not None:
                pieces[at] = codec.shifted(value, echo.plus) if echo.plus and (codec := leaves[at].codec) else value
        for at, leaf in flat.endpoints:
            pieces[at] = echoed.get(leaf.rule, pieces[at]) if echoed else pieces[at]
        if counter_offset:
            for at, counter in flat.counters:
                if codec := leaves[at].codec:
                    pieces[at] = codec.shifted(pieces[at], counter_offset * counter.step)
        self.pieces, self._flat, self._unpinned = pieces, flat, flat.computed
        self._copies: dict[int, int] = {}

    def edit(self, token: int, change: Change) -> None:
        (start, end), pieces = self._flat.spans[token], self.pieces
        if self._unpinned:
            unpinned = [item for item in self._unpinned if _stays_derived(item, start, end)]
            if len(unpinned) < len(self._unpinned):
                self.settle()
                self._unpinned = unpinned
            if isinstance(change, Repeat):
                self._copies[token] = self._copies.get(token, 1) * change.times
        if end - start == 1:
            pieces[start] = change.apply(pieces[start], self._flat.tokens[token].codec)
            return
        edited = change.apply(b"".join(pieces[start:end]), self._flat.tokens[token].codec)
        pieces[start:end] = [edited] + [b""] * (end - start - 1)

    def settle(self) -> None:
        """Computes the lengths, counts and checksums that no edit has pinned."""
        if self._unpinned:
            compute_fields(self.pieces, self._unpinned, self._flat.elements, self._copies)


def _encoder(group: Token) -> Callable[[bytes], bytes]:
    """A group that holds what it held in the recording is sent as it was, whichever way its encoder chose."""
    recorded_plain = cache(lambda: decoded(group.encoding, group.data) if group.data else None)
    encode = lru_cache(maxsize=1)(encoding_named(group.encoding).encode)  # each pass asks for it again
    return lambda plain: group.data if plain == recorded_plain() else encode(plain)


def _stays_derived(item: Computed, start: int, end: int) -> bool:
    """An edit of the leaves from `start` to `end` pins the derived tokens among them, or that cover only some."""
    if start <= item.at < end:
        return False
    return item.end <= start or end <= item.start or (item.start <= start and end <= item.end)


def with_derived_values(leg: Leg) -> Leg:
    """The leg with the data of each length, count, checksum, padding and encoded group filled in."""
    flat = FlatMessage(leg)
    if not flat.computed:
        return leg
    pieces = flat.resolve()

    def filled(token: Token) -> Token:
        if token.children:
            token = replace(token, children=tuple(map(filled, token.children)))
        return replace(token, data=pieces[flat.spans[token.id][0]]) if token.rule or token.encoding else token

    return replace(leg, tokens=tuple(map(filled, leg.tokens)))


FlatLegs = Sequence[Sequence[FlatMessage]]  # by session and leg


def flattened_legs(sessions: Sequence[Session]) -> tuple[tuple[FlatMessage, ...], ...]:
    return tuple(tuple(map(FlatMessage, session.legs)) for session in sessions)
