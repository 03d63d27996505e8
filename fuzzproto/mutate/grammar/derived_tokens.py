"""Ties the lengths, counts and checksums of a derivation to the nearest instances of the rules that they name."""

from collections.abc import Mapping
from dataclasses import replace

from fuzzproto.infer.revise import with_tokens
from fuzzproto.mutate.grammar.rules import DerivedRule
from fuzzproto.session.model import Checksum, Count, Kind, Leg, Length, Side, Span, Token
from fuzzproto.session.render import FlatMessage, with_derived_values
from fuzzproto.session.subtree import flattened


def with_derived_tokens(tree: Token, derived: Mapping[int, DerivedRule]) -> Token:
    flat = flattened(tree)

    def relate(leaf: Token) -> Token:
        rule = _rule(flat, leaf, derived[leaf.id]) if leaf.id in derived else None
        return replace(leaf, kind=derived[leaf.id].kind, rule=rule) if rule else leaf

    return with_derived_values(with_tokens(Leg(Side.CLIENT, (tree,)), relate)).tokens[0]


def _rule(flat: FlatMessage, leaf: Token, derived: DerivedRule) -> Span | None:
    """Finds what a derived leaf covers, preferring an instance that follows it.

    The search widens group by group, and stops at a rule that could hold the source.
    """
    scope, at = leaf, flat.spans[leaf.id][0]
    found: list[Token] = []
    while not found and scope.id in flat.parents and scope.name.lower() not in derived.holders:
        scope = flat.parents[scope.id]
        inside = scope.children if derived.kind is Kind.COUNT else (scope,)
        found = [each for token in inside for each in _outermost(token, derived.source)]
    if not found:
        return None
    if derived.kind is Kind.COUNT:
        while len(holders := [child for child in scope.children if _outermost(child, derived.source)]) == 1:
            if len(found) == 1:
                break
            scope = holders[0]
        ids = [child.id for child in scope.children]
        return Count(
            holders[0].id, holders[-1].id, len(found) - (ids.index(holders[-1].id) - ids.index(holders[0].id) + 1)
        )
    source = next((token for token in found if flat.spans[token.id][1] > at), found[-1]).id
    return Length(source, source) if derived.kind is Kind.LENGTH else Checksum(source, source, derived.algorithm)


def _outermost(token: Token, name: str) -> list[Token]:
    if token.name.lower() == name:
        return [token]
    return [each for child in token.children for each in _outermost(child, name)]
