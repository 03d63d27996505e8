"""A change to the relations of a tokenized leg."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.session.model import Kind, Leg, Length, Padding
from fuzzproto.session.render import FlatMessage


class Revision(NamedTuple):
    """A field that takes the place of whatever was read there. Without a rule, it only takes a relation away."""

    cost: float  # roughly in bits, how unlikely it is
    field: FieldRange


def removal(cost: float, bounds: Bounds) -> Revision:
    return Revision(cost, FieldRange(*bounds, Kind.BLOB))


def revised(leg: Leg, fields: Sequence[FieldRange]) -> Leg | None:
    """None if a field cannot be put in, or the leg would no longer give its recorded bytes."""
    field_map = FieldMap.of(leg)
    for field in fields:
        if not field.rule and (leaf := field_map.leaves.get(field.bounds)) and leaf.codec:
            field = leaf._replace(kind=Kind.NUMBER, rule=None)
        if isinstance(field.rule, Padding):
            _count_padding(field_map, field)
        if not field_map.force(field):
            return None
        if isinstance(field.rule, Length) and field.rule.first == field.end:
            field_map.group(field.start, field.rule.last)
            field_map.group(field.end, field.rule.last)
    changed = replace(leg, tokens=field_map.build())
    flat = FlatMessage(changed)
    return changed if flat.resolve() == flat.pieces else None


def _count_padding(field_map: FieldMap, padding: FieldRange) -> None:
    """Zeros that end every message may have been taken for a trailer, which a length then counts as a constant."""
    for leaf in field_map.leaves.values():
        rule = leaf.rule
        is_short = isinstance(rule, Length) and padding.start <= rule.last < padding.end <= rule.last + rule.plus
        if is_short and isinstance(rule, Length) and rule.unit == 1:
            longer = replace(rule, last=padding.end, plus=rule.plus - (padding.end - rule.last))
            field_map.leaves[leaf.bounds] = leaf._replace(rule=longer)


def cheapest_sets(revisions: Sequence[Revision]) -> Iterator[list[Revision]]:
    """Every set of revisions that do not overlap, in the order of its total cost."""
    ordered = sorted(revisions, key=lambda revision: revision.cost)
    heap: list[tuple[float, tuple[int, ...]]] = [(first.cost, (0,)) for first in ordered[:1]]
    while heap:
        cost, chosen = heapq.heappop(heap)
        members, following = [ordered[at] for at in chosen], chosen[-1] + 1
        is_possible = not any(overlap(one.field.bounds, other.field.bounds) for one, other in combinations(members, 2))
        if following < len(ordered):
            step = ordered[following].cost
            heapq.heappush(heap, (cost - members[-1].cost + step, (*chosen[:-1], following)))
            if is_possible:
                heapq.heappush(heap, (cost + step, (*chosen, following)))
        if is_possible:
            yield members


def uniform_sets(revisions: Sequence[Revision]) -> Iterator[list[Revision]]:
    """A protocol tends to write all its lengths alike, so these give several fields the same new format."""
    by_form: dict[object, list[Revision]] = {}
    for revision in sorted(revisions, key=lambda revision: revision.cost):
        codec = revision.field.codec
        alike = by_form.setdefault(codec and (codec.form, codec.is_fixed and codec.width), [])
        if not any(overlap(revision.field.bounds, other.field.bounds) for other in alike):
            alike.append(revision)
    return (alike for alike in by_form.values() if len(alike) > 1)


def overlap(one: Bounds, other: Bounds) -> bool:
    return one[0] < other[1] and other[0] < one[1]
