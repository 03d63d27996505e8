"""Turns a leg and its edits into bytes, computing derived tokens from the inside out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from fuzzproto.session.checksums import CHECKSUMS
from fuzzproto.session.derived import Computed, compute_fields, inside_out
from fuzzproto.session.edits import WHOLE_LEG, Change, Edit, Repeat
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
from fuzzproto.session.numbers import Codec

LiveValues = Mapping[Any, bytes]  # by the rule that takes it: an Echo, a Port or an Address


class FlatMessage:
    """A leg flattened once into a list of leaves, so that rendering a case is a list copy and a join.

    Tokens are named by their ids. A leaf's index in `leaves` is called `at`, and `pieces` holds each leaf's bytes.
    """

    def __init__(self, leg: Leg) -> None:
        self.name, self.action = leg.name, leg.action
        self.leaves: list[Token] = []
        self.tokens: dict[int, Token] = {}
        self.spans: dict[int, tuple[int, int]] = {}  # token id -> its range of leaves
        self.parents: dict[int, Token] = {}
        self._flatten(Token(WHOLE_LEG, Kind.GROUP, children=leg.tokens))
        self.pieces = [leaf.data for leaf in self.leaves]
        self.offsets = [0, *accumulate(map(len, self.pieces))]
        self.recorded = b"".join(self.pieces)
        self.echoes = [(at, leaf.rule) for at, leaf in enumerate(self.leaves) if isinstance(leaf.rule, Echo)]
        self.endpoints = [(at, leaf) for at, leaf in enumerate(self.leaves) if isinstance(leaf.rule, Port | Address)]
        self._takes_live_values = bool(self.echoes or self.endpoints)
        self.counters = [(at, leaf.rule) for at, leaf in enumerate(self.leaves) if isinstance(leaf.rule, CounterRule)]
        self.computed = inside_out(
            self._computed(at, leaf.rule, leaf.codec)
            for at, leaf in enumerate(self.leaves)
            if leaf.codec and isinstance(leaf.rule, Span)
        )
        self.elements = {item.at: self.siblings(item.rule) for item in self.computed if isinstance(item.rule, Count)}
        # Edits are applied in the order of how many leaves they reach. So an edit of a group comes after the edits
        # inside it, and an edit of a derived token after those of the tokens that it covers.
        self.reach = {token: end - start for token, (start, end) in self.spans.items()}
        for item in self.computed:
            self.reach[self.leaves[item.at].id] = max(item.end, item.at + 1) - min(item.start, item.at)

    def _flatten(self, token: Token) -> None:
        start = len(self.leaves)
        for child in token.children:
            self.parents[child.id] = token
            self._flatten(child)
        if not token.children:
            self.leaves.append(token)
        self.tokens[token.id] = token
        self.spans[token.id] = (start, len(self.leaves))

    def _computed(self, at: int, rule: Span, codec: Codec) -> Computed:
        (start, _), (_, end) = self.spans[rule.first], self.spans[rule.last]
        checksum = CHECKSUMS[rule.algorithm].compute if isinstance(rule, Checksum) else None
        return Computed(at, start, end, rule, codec, checksum)

    @cached_property
    def named(self) -> dict[str, Token]:
        """The first and outermost token of each name."""
        return {token.name: token for token in reversed(list(walk([self.tokens[WHOLE_LEG]]))) if token.name}

    @cached_property
    def for_plugins(self) -> list[Token]:
        """The tokens that a plugin wraps or computes, inner ones first."""
        return [token for token in self.tokens.values() if token.wrapped or isinstance(token.rule, Calculated)]

    def siblings(self, rule: Count) -> list[int]:
        ids = [child.id for child in self.parents[rule.first].children]
        return ids[ids.index(rule.first) : ids.index(rule.last) + 1]

    def data(self, token: int) -> bytes:
        start, end = self.spans[token]
        return b"".join(self.pieces[start:end])

    def extent(self, token: int) -> tuple[int, int]:
        """The token's range of bytes in the recording."""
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
        return b"".join(self.resolve(edits, echoed, counter_offset, values))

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


def _stays_derived(item: Computed, start: int, end: int) -> bool:
    """An edit of the leaves from `start` to `end` pins the derived tokens among them, or that cover only some."""
    if start <= item.at < end:
        return False
    return item.end <= start or end <= item.start or (item.start <= start and end <= item.end)


def with_derived_values(leg: Leg) -> Leg:
    """The leg with the data of each length, count and checksum filled in."""
    flat = FlatMessage(leg)
    if not flat.computed:
        return leg
    pieces = flat.resolve()

    def filled(token: Token) -> Token:
        if token.children:
            return replace(token, children=tuple(map(filled, token.children)))
        return replace(token, data=pieces[flat.spans[token.id][0]]) if token.rule else token

    return replace(leg, tokens=tuple(map(filled, leg.tokens)))


FlatLegs = Sequence[Sequence[FlatMessage]]  # by session and leg


def flattened_legs(sessions: Sequence[Session]) -> tuple[tuple[FlatMessage, ...], ...]:
    return tuple(tuple(map(FlatMessage, session.legs)) for session in sessions)
