"""Claims the values of a range that is in a self-describing format."""

from collections.abc import Callable, Iterator

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.infer.typed.detect import TypedProfile, TypedRange, find_embedded, find_typed_range
from fuzzproto.infer.typed.json import json_values
from fuzzproto.infer.typed.xml import claim_xml
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.numbers import U8, Codec

_WIDEST_LENGTH = 4
_HEADER_LENGTHS = (*(Codec(form, width) for width in (4, 3, 2) for form in ("be", "le")), Codec("varint"), U8)


def claim_heads(field_map: FieldMap, start: int, end: int, profile: TypedProfile) -> None:
    """Claims only the types and sizes in a message, so that an echo that is found next holds nothing but a value."""
    if not profile.usual or not (match := find_typed_range(field_map.data, start, end, profile, is_message=True)):
        return
    ends = {first: last for first, last, _ in reversed(match.reading.groups)}  # of the innermost
    for leaf in match.reading.leaves:
        if (leaf.rule or ends.get(leaf.start, 0) > leaf.end) and not field_map.claim(leaf):
            _correct_claim(field_map, leaf)


def claim_typed(
    field_map: FieldMap,
    start: int,
    end: int,
    parse_field: Callable[[int, int], None],
    is_message: bool,
    profile: TypedProfile,
) -> bool:
    """Claims a range that holds typed values, with at most a short header and trailer. Returns whether it did.

    `parse_field` is given the strings inside. Values that are only a part of the range are claimed too, and so are
    those of JSON, but the range is then left to the caller.
    """
    if claim_xml(field_map, start, end):
        return True
    if match := find_typed_range(field_map.data, start, end, profile, is_message):
        _claim_values(field_map, match, start, end, parse_field)
        for bounds in (*field_map.free_ranges(start, match.start), *field_map.free_ranges(match.end, end)):
            parse_field(*bounds)
        return True
    for part in find_embedded(field_map.data, start, end):
        _claim_values(field_map, part, max(start, part.start - _WIDEST_LENGTH), part.end, parse_field)
    for value in json_values(field_map.data, start, end):
        field_map.group(*value, typed="json")
    return False


def _claim_values(
    field_map: FieldMap, match: TypedRange, start: int, end: int, parse_field: Callable[[int, int], None]
) -> None:
    for length in _header_lengths(field_map.data, start, match, end):
        field_map.claim(length)
    if (match.start, match.end) in field_map.typed:
        return  # it was found as a part of a larger range
    for leaf in match.reading.leaves:
        if not field_map.claim(leaf):
            _correct_claim(field_map, leaf)
    for group in match.reading.groups:
        field_map.group(*group)
    for first, last in match.reading.strings:
        if first < last:
            parse_field(first, last)


def _correct_claim(field_map: FieldMap, leaf: FieldRange) -> None:
    """A length, counter or echoed number that was found without knowing the format gets its bounds and codec."""
    for start in range(leaf.end - 1, leaf.start - 4, -1):
        if not (old := field_map.leaves.get((start, leaf.end))):
            continue
        if old.kind is Kind.LENGTH and leaf.kind is Kind.LENGTH:
            field_map.replace(old, leaf)
        elif old.kind is Kind.COUNTER and leaf.kind is Kind.NUMBER:
            field_map.replace(old, leaf._replace(kind=old.kind, rule=old.rule))
        elif old.bounds == leaf.bounds and old.kind is Kind.BLOB and not old.rule and leaf.kind is Kind.NUMBER:
            field_map.replace(old, leaf)
        return


def _header_lengths(data: bytes, start: int, match: TypedRange, end: int) -> Iterator[FieldRange]:
    """The numbers in the header that count the values, or all that follows themselves. The widest come first."""
    for codec in _HEADER_LENGTHS:
        for at in range(start, match.start):
            value, after = codec.decode(data, at) or (0, end)
            if after > match.start or not value or codec.encode(value) != data[at:after]:
                continue
            for first in (after, match.start, start) if codec.width > 1 else (after,):
                if first + value in (match.end, end):
                    yield FieldRange(at, after, Kind.LENGTH, codec, Length(first, first + value))
