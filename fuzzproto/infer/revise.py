"""Rewrites the tokens of a leg that is already tokenized, for instance after an experiment on the live target."""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.encodings import decoded
from fuzzproto.session.model import Echo, Kind, Leg, Span, Token, joined, underived, walk
from fuzzproto.session.text import as_text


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
    if (leaf := field_map.leaves.get((start, end))) and not leaf.encoding:
        return leg
    field_map.carve(start, end, "", as_leaf=True)
    return replace(leg, tokens=field_map.build())


def with_encoded_group(leg: Leg, start: int, end: int, encoding: str) -> Leg:
    """Makes a range an encoded group, unless it is one already or cannot be decoded."""
    leaf, plain = FieldMap.of(leg).leaves.get((start, end)), decoded(encoding, leg.data[start:end])
    if not plain or (leaf and leaf.encoding == encoding):
        return leg
    field_map, inner = FieldMap.of(with_leaf(leg, start, end)), FieldMap(plain)
    if as_text(plain) is not None:
        inner.mark_text(0, inner.size)
    field_map.leaves[start, end] = FieldRange(start, end, Kind.GROUP, encoding=encoding)
    field_map.attach((start, end), inner)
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
