"""Decides whether a range of a message is in a self-describing format, and claims its values if so."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.text_tokens import text_end
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.infer.typed.ber import BER
from fuzzproto.infer.typed.reading import MOST_VALUES, BinaryFormat, NotInFormatError, Reading
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.numbers import U8, Codec

_FORMATS = (BER,)
_CONVINCING = 18  # bits
_EXACT_END = 4  # bits, for values that end with their range
_LONGEST_HEADER, _LONGEST_TRAILER = 32, 8
_SHORTEST = 4
_HEADER_LENGTHS = (*(Codec(form, width) for width in (4, 3, 2) for form in ("be", "le")), Codec("varint"), U8)


class _Match(NamedTuple):
    start: int
    end: int
    bits: float
    reading: Reading


def claim_typed(
    field_map: FieldMap, start: int, end: int, parse_field: Callable[[int, int], None], is_message: bool
) -> bool:
    """Claims a range that holds typed values, with at most a short header and trailer. Returns whether it does.

    `parse_field` is given the strings inside. If the range is the contents of a whole message, the first value may
    begin before it, since the length that frames the message may be that value's own.
    """
    if end - start < _SHORTEST or text_end(field_map.data, start, end) == end:
        return False
    match = _best_match(field_map, 0 if is_message else start, start, end)
    if not match:
        return False
    for leaf in match.reading.leaves:
        if not field_map.claim(leaf):
            _correct_claim(field_map, leaf)
    for group in match.reading.groups:
        field_map.group(*group)
    for length in _header_lengths(field_map.data, start, match, end):
        field_map.claim(length)
    for first, last in (*match.reading.strings, *field_map.free_ranges(start, match.start), (match.end, end)):
        if first < last:
            parse_field(first, last)
    return True


def _best_match(field_map: FieldMap, floor: int, start: int, end: int) -> _Match | None:
    """The earliest convincing one, since a later one is likely to be a part of it."""
    best, stop = None, min(start + _LONGEST_HEADER + 1, end - _SHORTEST + 1)
    for binary_format in _FORMATS:
        values_left = MOST_VALUES
        for first in binary_format.first_byte.finditer(field_map.data, floor, best.start + 1 if best else stop):
            reading = Reading(field_map.data, binary_format.name, values_left)
            match = _match(binary_format, reading, first.start(), start, end)
            if match and _explains_framing(field_map, match, start):
                best = match if not best or (match.start, -match.bits) < (best.start, -best.bits) else best
                break
            if (values_left := reading.values_left) <= 0:
                break
    return best


def _match(binary_format: BinaryFormat, reading: Reading, first: int, start: int, end: int) -> _Match | None:
    at = first
    while (
        at < end and not reading.is_full and (binary_format.is_row or binary_format.first_byte.match(reading.data, at))
    ):
        part = reading.attempt()
        try:
            at = binary_format.read(part, at, end, 0)
        except NotInFormatError:
            reading.values_left = part.values_left
            break
        reading.adopt(part)
    if at == first or (end - at > _LONGEST_TRAILER and not reading.is_full):
        return None
    bits = reading.bits + (_EXACT_END if at == end else -_EXACT_END)
    if first > start:  # each offset that is tried is another chance of a false match
        bits -= 2 + math.log2(first - start)
    return _Match(first, at, bits, reading) if bits >= _CONVINCING else None


def _explains_framing(field_map: FieldMap, match: _Match, start: int) -> bool:
    """Whether the values, if they begin before the message's contents, have a length where those begin."""
    return match.start >= start or any(leaf.end == start and leaf.rule for leaf in match.reading.leaves)


def _correct_claim(field_map: FieldMap, leaf: FieldRange) -> None:
    """A length or counter that was found without knowing the format gets the format's own bounds and codec."""
    for start in range(leaf.end - 1, leaf.start - 4, -1):
        if not (old := field_map.leaves.get((start, leaf.end))):
            continue
        if old.kind is Kind.LENGTH and leaf.kind is Kind.LENGTH:
            field_map.replace(old, leaf)
        elif old.kind is Kind.COUNTER and leaf.kind is Kind.NUMBER:
            field_map.replace(old, leaf._replace(kind=old.kind, rule=old.rule))
        return


def _header_lengths(data: bytes, start: int, match: _Match, end: int) -> Iterator[FieldRange]:
    """The numbers in the header that count the values, or all that follows themselves. The widest come first."""
    for codec in _HEADER_LENGTHS:
        for at in range(start, match.start):
            value, after = codec.decode(data, at) or (0, end)
            if after > match.start or not value or codec.encode(value) != data[at:after]:
                continue
            for first in (after, match.start, start) if codec.width > 1 else (after,):
                if first + value in (match.end, end):
                    yield FieldRange(at, after, Kind.LENGTH, codec, Length(first, first + value))
