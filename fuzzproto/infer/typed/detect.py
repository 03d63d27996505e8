"""Decides whether bytes are in a binary self-describing format.

Nearly any bytes can be read as one of them, so a reading needs evidence: its own, or that of the service's messages.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from fuzzproto.infer.text_tokens import text_end
from fuzzproto.infer.typed.ber import BER, LARGE_SEQUENCE
from fuzzproto.infer.typed.cbor import CBOR
from fuzzproto.infer.typed.msgpack import MSGPACK
from fuzzproto.infer.typed.protobuf import PROTOBUF
from fuzzproto.infer.typed.reading import HOPELESS, MOST_VALUES, BinaryFormat, NotInFormatError, Reading

_FORMATS = (BER, PROTOBUF, MSGPACK, CBOR)
BINARY_FORMATS = {each.name: each for each in _FORMATS}
_LONGEST_HEADER, _LONGEST_TRAILER = 32, 8
_SHORTEST = 4
_LEAST_SHARE = 0.75
# Evidence, in bits.
_CONVINCING, _CONVINCING_TOGETHER, _PLAUSIBLE = 18, 24, 6
_EXACT_END = 4


class TypedRange(NamedTuple):
    start: int
    end: int
    bits: float
    reading: Reading


class TypedProfile(NamedTuple):
    """What a sample of a service's messages shows."""

    usual: BinaryFormat | None = None  # the format of most of them
    offset: int | None = 0  # the size of the header in front of that; None if it is the whole message, framing and all
    seen: tuple[BinaryFormat, ...] = ()  # only these are searched for behind a header of another size


def learn_formats(payloads: Sequence[bytes]) -> TypedProfile:
    fits: dict[tuple[BinaryFormat, int], list[TypedRange]] = defaultdict(list)
    for payload, binary_format in product(payloads, _FORMATS):
        for found in _readings(binary_format, payload, 0, _LONGEST_HEADER, len(payload)):
            if found.bits >= _PLAUSIBLE:
                fits[binary_format, found.start].append(found)
    convincing = {each for (each, at), found in fits.items() if any(_convinces(one, at) for one in found)}
    usual = (key for key in sorted(fits, key=lambda key: key[1]) if _convince_together(fits[key], len(payloads)))
    usual_format, offset = next(usual, (None, 0))
    return TypedProfile(usual_format, offset, tuple(each for each in _FORMATS if each in convincing))


def learn_bare_format(turns: Sequence[bytes]) -> TypedProfile | None:
    """The format of these turns, if they have no header or trailer around their values."""
    for binary_format in _FORMATS:
        readings = ((turn, found) for turn in turns for found in _readings(binary_format, turn, 0, 0, len(turn)))
        fits = [found for turn, found in readings if found.end == len(turn) and found.bits >= _PLAUSIBLE]
        if _convince_together(fits, len(turns)):
            return TypedProfile(binary_format, None, (binary_format,))
    return None


def find_typed_range(data: bytes, start: int, end: int, profile: TypedProfile, is_message: bool) -> TypedRange | None:
    """The earliest convincing reading of a range, since a later one is likely to be a part of it.

    If the range is the contents of a message, the length that frames it may be the first value's own.
    """

    def is_convincing(found: TypedRange) -> bool:
        if found.start < start and not any(leaf.end == start and leaf.rule for leaf in found.reading.leaves):
            return False
        return _convinces(found, found.start - start)

    best, last = None, min(start + _LONGEST_HEADER, end - _SHORTEST)
    if is_message and profile.usual and (at := 0 if profile.offset is None else start + profile.offset) < end:
        found = _read(profile.usual, Reading(data, profile.usual.name), at, end)
        if found and found.bits >= 0:
            best, last = found, at - 1
    if text_end(data, start, end) == end:
        return best
    for binary_format in _FORMATS:
        latest = last if binary_format in profile.seen else min(last, start)
        found = next(
            filter(is_convincing, _readings(binary_format, data, 0 if is_message else start, latest, end)), None
        )
        if found and (not best or (found.start, -found.bits) < (best.start, -best.bits)):
            best, last = found, found.start
    return best


def find_embedded(data: bytes, start: int, end: int) -> Iterator[TypedRange]:
    """Large BER values anywhere in a range, such as a chain of certificates. No other format is distinct enough."""
    values_left = MOST_VALUES
    while values_left > 0 and (head := LARGE_SEQUENCE.search(data, start, end)):
        reading = Reading(data, BER.name, values_left)
        try:
            stop = BER.read(reading, head.start(), end, 0)
        except NotInFormatError:
            stop = None
        start, values_left = head.start() + 1, reading.values_left - 1
        if stop and reading.bits >= 2 * _CONVINCING:
            yield TypedRange(head.start(), stop, reading.bits, reading)
            start = stop


def _convinces(found: TypedRange, offset: int) -> bool:
    return found.bits - _offset_bits(offset) >= _CONVINCING


def _convince_together(fits: Sequence[TypedRange], messages: int) -> bool:
    """Messages that differ only in their values all fit by the same chance, so equal evidence counts once."""
    if not fits or len(fits) < _LEAST_SHARE * messages:
        return False
    bits = sum(each - _EXACT_END for each in {found.bits for found in fits}) + len(fits)
    return bits - _offset_bits(fits[0].start) >= _CONVINCING_TOGETHER


def _offset_bits(offset: int) -> float:
    """Each offset that is tried is another chance of a false match."""
    return 2 + math.log2(offset) if offset > 0 else 0


def _readings(binary_format: BinaryFormat, data: bytes, first: int, last: int, end: int) -> Iterator[TypedRange]:
    """Tries each offset from `first` to `last`, with one limit on the values for all of them."""
    values_left = MOST_VALUES
    for byte in binary_format.first_byte.finditer(data, first, min(last + 1, end)):
        reading = Reading(data, binary_format.name, values_left)
        if found := _read(binary_format, reading, byte.start(), end):
            yield found
        if (values_left := reading.values_left) <= 0:
            return


def _read(binary_format: BinaryFormat, reading: Reading, start: int, end: int) -> TypedRange | None:
    """Reads values up to the end, or up to a short trailer."""
    at = start
    while at < end and not reading.is_full and reading.bits >= HOPELESS:
        if at > start and not binary_format.is_row and not binary_format.first_byte.match(reading.data, at):
            break
        part = reading.attempt()
        part.previous_key = reading.previous_key
        try:
            at = binary_format.read(part, at, end, 0)
        except NotInFormatError:
            reading.values_left = part.values_left
            break
        reading.adopt(part)
        reading.previous_key = part.previous_key
    if at == start or (end - at > _LONGEST_TRAILER and not reading.is_full):
        return None
    # Of a range with too many values, nobody knows whether the rest would fit.
    ending = -_CONVINCING if reading.is_full else _EXACT_END if at == end else -_EXACT_END
    return TypedRange(start, at, reading.bits + ending, reading)
