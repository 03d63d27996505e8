"""The tables of offsets and lengths that a leg may have. One value that grows changes several of their numbers."""

from collections.abc import Iterator
from dataclasses import replace

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.lengths.formats import EncodingProfile
from fuzzproto.infer.lengths.offsets import find_offset_table
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.session.model import Kind, Leg
from fuzzproto.session.render import FlatMessage

_MOST_PADDING = 7


def with_offset_table(leg: Leg, point: int) -> Iterator[tuple[Leg, int]]:
    """The leg with each table whose values hold this offset, and an offset within the first value."""
    flat = FlatMessage(leg)
    for layer, (low, _) in flat.places_of(point):
        start, end = flat.offsets[layer.start], flat.offsets[layer.end]
        if low == start:  # no room for a table
            continue
        checksums = (flat.offsets[at] for at in range(layer.start, layer.end) if flat.leaves[at].kind is Kind.CHECKSUM)
        ends = {at for at in (end, *checksums) if low < at}
        ends |= {max(at - _MOST_PADDING, len(flat.expanded[:at].rstrip(b"\0"))) for at in ends}
        for last in sorted(ends):
            fields, values = find_offset_table(flat.expanded, start, last, range(start, low), (), EncodingProfile())
            if values and values[0][0] <= low < values[-1][1] and (changed := _with_table(leg, fields, values)):
                yield changed, (values[0][0] + values[0][1]) // 2


def _with_table(leg: Leg, fields: list[FieldRange], values: list[Bounds]) -> Leg | None:
    """What was guessed about the bytes of the table and of its values goes, apart from the echoes."""
    field_map = FieldMap.of(leg)
    start, end = min(field.start for field in fields), values[-1][1]

    def stays(field: FieldRange) -> bool:
        is_guess = field.kind in (Kind.LENGTH, Kind.COUNT, Kind.COUNTER, Kind.CHECKSUM, Kind.GROUP)
        is_outside = field.end <= start or end <= field.start
        is_whole_value = bool(field.encoding) and field.bounds in values
        return is_outside or is_whole_value or not is_guess or bool(field.origin and field.origin.frozen)

    field_map.retain(stays)
    if not all(map(field_map.force, fields)):
        return None
    changed = replace(leg, tokens=field_map.build())
    flat = FlatMessage(changed)
    return changed if flat.resolve() == flat.pieces else None
