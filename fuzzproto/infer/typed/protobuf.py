"""Reads protobuf without a schema. Its typed value is a whole field, since the key holds the type."""

import re

from fuzzproto.infer.typed.reading import BinaryFormat, NotInFormatError, Reading
from fuzzproto.session.numbers import Codec

_VARINT = Codec("varint")
_NUMBER, _SIZED = 0, 2  # wire types
_FIXED = {1: Codec("le", 8), 5: Codec("le", 4)}
_KEYS = range(8, 1 << 32)


def _read(reading: Reading, start: int, limit: int, depth: int) -> int:
    key, at, key_codec = reading.decode(_VARINT, start, limit)
    wire_type, previous = key & 7, reading.previous_key
    if key not in _KEYS or (key != previous and key >> 3 == previous >> 3):
        raise NotInFormatError
    reading.weigh(_order_bits(key, previous) - (4 if key_codec.width > 1 else 0))
    reading.previous_key = key
    reading.number(start, at, key_codec)
    if wire_type not in (_NUMBER, _SIZED, *_FIXED):
        raise NotInFormatError
    value, end, codec = reading.decode(_FIXED.get(wire_type, _VARINT), at, limit)
    if wire_type != _SIZED:
        reading.number(at, end, codec)
        return reading.value(start, end)
    if end + value > limit:
        raise NotInFormatError
    reading.length(at, end, codec, (end, end + value))
    if value:
        _read_contents(reading, end, end + value, depth)
    return reading.value(start, end + value)


def _read_contents(reading: Reading, start: int, end: int, depth: int) -> None:
    """Text often parses as a message too. But a message of only text begins with field 1, whose key is a line feed."""
    is_text = reading.is_text(start, end)
    may_nest = not is_text or reading.data[start] == 0x0A
    if may_nest and reading.nested(_read, start, end, depth + 1, least_bits=2):
        reading.bits += 4
    else:
        reading.bits += 4 if is_text and end - start > 1 else 0
        reading.strings.append((start, end))


def _order_bits(key: int, previous: int) -> float:
    """Fields are numbered from 1 with few gaps, and are written in that order."""
    step = (key >> 3) - (previous >> 3)
    if step < 0:
        return -5
    if step == 0:
        return 0
    return 5 if step == 1 else 3 if step == 2 else 2 if step <= 4 else -1 if step <= 100 else -4


# One of the first four fields.
PROTOBUF = BinaryFormat(
    "protobuf", _read, re.compile(rb"[\x08-\x0a\x0d\x10-\x12\x15\x18-\x1a\x1d\x20\x22]"), is_row=True
)
