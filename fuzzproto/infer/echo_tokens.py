"""Makes echo tokens of repeated values."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from fuzzproto.infer.echoes import RepeatedValue
from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.text_tokens import text_end
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.lost_echoes import without_lost_echoes
from fuzzproto.session.model import Echo, Kind, Leg, Side, Token, walk
from fuzzproto.session.render import FlatMessage


def reserve_echo(field_maps: Sequence[FieldMap], match: RepeatedValue) -> bool:
    """Makes one leaf of the value in each of its two legs."""
    return _isolate(field_maps[match.source], *match.origin) and _isolate(field_maps[match.leg], match.start, match.end)


def build_with_echoes(field_maps: Sequence[FieldMap], reserved: Sequence[RepeatedValue]) -> list[tuple[Token, ...]]:
    """Builds each leg's tokens, with the reserved values as echoes. Legs go in order: an echo needs its source's id."""
    by_leg: dict[int, list[RepeatedValue]] = {}
    for match in reserved:
        by_leg.setdefault(match.leg, []).append(match)
    finished: list[tuple[Token, ...]] = []

    @cache
    def leaf_ids(leg: int) -> dict[tuple[int, int], int]:
        flat = FlatMessage(Leg(Side.SERVER, finished[leg]))
        return {flat.extent(leaf.id): leaf.id for leaf in reversed(flat.leaves)}

    for leg, field_map in enumerate(field_maps):
        for match in by_leg.get(leg, ()):
            rule = Echo(match.source, leaf_ids(match.source)[match.origin], plus=1 if match.plus else 0)
            field = field_map.leaves[match.start, match.end]
            field_map.leaves[match.start, match.end] = field._replace(kind=Kind.ECHO, codec=match.plus, rule=rule)
        finished.append(field_map.build())
    return finished


def add_echoes(legs: Sequence[Leg], uses: Sequence[RepeatedValue]) -> tuple[Leg, ...] | None:
    """Adds echoes to tokenized legs. Returns None if that would break another derived token, or a frozen one."""
    touched = {leg for match in uses for leg in (match.leg, match.source)}
    field_maps = [FieldMap.of(leg) for leg in legs[: max(touched) + 1]]
    if not (reserved := [match for match in uses if reserve_echo(field_maps, match)]):
        return None
    changed = list(legs)
    for number, tokens in enumerate(build_with_echoes(field_maps, reserved)):
        changed[number] = replace(legs[number], tokens=tokens) if number in touched else legs[number]
    ids = [{token.id for token in walk(leg.tokens)} for leg in changed]
    echoes = (token.rule for leg in changed for token in walk(leg.tokens) if isinstance(token.rule, Echo))
    return tuple(changed) if all(echo.token in ids[echo.leg] for echo in echoes) else None


def force_echoes(legs: Sequence[Leg], uses: Sequence[RepeatedValue]) -> tuple[Leg, ...] | None:
    """Like `add_echoes`, but whatever else was guessed about those bytes gives way."""
    changed = list(legs)
    places = [(use.source, *use.origin) for use in uses] + [(use.leg, use.start, use.end) for use in uses]
    field_maps = {number: FieldMap.of(legs[number]) for number in {number for number, _, _ in places}}
    for number, start, end in dict.fromkeys(places):
        if not field_maps[number].force(FieldRange(start, end, _kind_of(field_maps[number].data, start, end))):
            return None
    for number, field_map in field_maps.items():
        changed[number] = replace(changed[number], tokens=field_map.build())
    return add_echoes([replace(leg, tokens=without_lost_echoes(leg.tokens, changed)) for leg in changed], uses)


def _isolate(field_map: FieldMap, start: int, end: int) -> bool:
    if leaf := field_map.leaves.get((start, end)):
        return not leaf.rule and not (leaf.origin and leaf.origin.frozen)
    kind = _kind_of(field_map.data, start, end)
    return field_map.release(start, end) and field_map.claim(FieldRange(start, end, kind))


def _kind_of(data: bytes, start: int, end: int) -> Kind:
    is_long_text = text_end(data, start, end) == end and data[start:end].isascii() and end - start > 4
    return Kind.STRING if is_long_text or text_end(data, max(0, start - 2), end) == end else Kind.BLOB
