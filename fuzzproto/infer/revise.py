"""Rewrites the tokens of a leg that is already tokenized, for instance after an experiment on the live target."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import replace

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.model import Echo, Kind, Leg, Length, Span, Token, joined, underived, walk
from fuzzproto.session.numbers import U8, Codec
from fuzzproto.session.render import FlatMessage

_CODECS = (*(Codec(form, width) for width in (4, 2) for form in ("be", "le")), U8)
_FURTHEST = 64  # bytes between a length and the token that it may cover


def with_tokens(leg: Leg, change: Callable[[Token], Token]) -> Leg:
    """Applies a change to every leaf."""

    def changed(token: Token) -> Token:
        return replace(token, children=tuple(map(changed, token.children))) if token.children else change(token)

    return replace(leg, tokens=tuple(map(changed, leg.tokens)))


def with_echoes_moved(leg: Leg, places: Mapping[int, int]) -> Leg:
    """`places` gives the new index of each leg. An echo of a leg that has none becomes a plain value."""

    def moved(token: Token) -> Token:
        if not isinstance(rule := token.rule, Echo):
            return token
        return replace(token, rule=replace(rule, leg=places[rule.leg])) if rule.leg in places else underived(token)

    return with_tokens(leg, moved)


def with_leaf(leg: Leg, start: int, end: int) -> Leg:
    """Makes one leaf of a range, whatever was taken to be there."""
    field_map = FieldMap.of(leg)
    if (start, end) in field_map.leaves:
        return leg
    field_map.carve(start, end, "", as_leaf=True)
    return replace(leg, tokens=field_map.build())


def as_one_leaf(leg: Leg, names: Container[str]) -> Leg:
    """Joins the leaves of each group that has one of these names."""
    gone: dict[int, int] = {}

    def join(token: Token) -> Token:
        if token.name not in names or not token.children:
            return replace(token, children=tuple(map(join, token.children)))
        gone.update((inner.id, token.id) for inner in walk(token.children))
        return replace(
            token, kind=Kind.STRING if token.is_text else Kind.BLOB, data=joined([token]), children=(), encoding=""
        )

    def repointed(leaf: Token) -> Token:
        if not isinstance(rule := leaf.rule, Span):
            return leaf
        first, last = (gone.get(end, end) for end in (rule.first, rule.last))
        return replace(leaf, rule=replace(rule, first=first, last=last))

    return with_tokens(replace(leg, tokens=tuple(map(join, leg.tokens))), repointed)


def with_missed_length(leg: Leg, token: int) -> Iterator[Leg]:
    """Yields the leg with one more length field: one variant for each number before the token that could count it."""
    flat = FlatMessage(leg)
    data, (start, end) = flat.recorded, flat.extent(token)
    ends = {offset for offset in flat.offsets if offset >= end}
    for after in range(start, max(0, start - _FURTHEST), -1):
        for codec in _CODECS:
            at = after - codec.width
            value = (codec.decode(data, at) or (0,))[0] if at >= 0 else 0

            first = after if after + value in ends else 0
            if value and (first or value in ends):
                field_map = FieldMap.of(leg)
                last = first + value
                if field_map.release(at, after) and field_map.claim(
                    FieldRange(at, after, Kind.LENGTH, codec, Length(first, last))
                ):
                    yield replace(leg, tokens=field_map.build())
                    break
