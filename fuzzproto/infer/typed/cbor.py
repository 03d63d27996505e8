"""Reads CBOR (RFC 8949)."""

import re

from fuzzproto.infer.typed import items
from fuzzproto.infer.typed.reading import BinaryFormat, NotInFormatError, Reading
from fuzzproto.session.numbers import U8, Codec

_INTEGER = Codec("cbor")
_BYTES, _TEXT, _ARRAY, _MAP, _TAG, _SIMPLE = range(2, 8)  # major types
_HEADS = {_BYTES: Codec("cbor-bytes"), _TEXT: Codec("cbor-text"), _ARRAY: Codec("cbor-array"), _MAP: Codec("cbor-map")}
_INDEFINITE = 31
_CONSTANTS = range(0xF4, 0xF8)
_FLOAT_SIZES = {0xF9: 2, 0xFA: 4, 0xFB: 8}
_SELF_DESCRIBED = b"\xd9\xd9\xf7"


def _read(reading: Reading, start: int, limit: int, depth: int) -> int:
    byte = reading.data[start]
    major_type, argument = divmod(byte, 32)
    if major_type < _BYTES:
        return items.read_integer(reading, _INTEGER, start, limit)
    if major_type in _HEADS and argument == _INDEFINITE:
        return _read_indefinite(reading, major_type, start, limit, depth)
    if major_type in (_BYTES, _TEXT):
        return items.read_string(reading, _HEADS[major_type], start, limit, is_text=major_type == _TEXT)
    if major_type in (_ARRAY, _MAP):
        return items.read_container(reading, _read, _HEADS[major_type], start, limit, depth)
    if major_type == _TAG and argument < 28:
        after = start + 1 + (1 << argument - 24 if argument >= 24 else 0)
        reading.weigh(12 if reading.data.startswith(_SELF_DESCRIBED, start) else -1)
        reading.number(start, after, Codec("be", after - start))
        end = items.read_member(reading, _read, None, after, limit, depth)
        return end if reading.is_full else reading.value(start, end)
    if byte in _CONSTANTS:
        return items.read_constant(reading, start)
    if byte in _FLOAT_SIZES:
        return items.read_float(reading, _FLOAT_SIZES[byte], start, limit)
    raise NotInFormatError


def _read_indefinite(reading: Reading, major_type: int, start: int, limit: int, depth: int) -> int:
    """The members, or the chunks of a string, end at a byte of 0xff."""
    reading.weigh(2)
    reading.number(start, start + 1, U8)
    at, keys = start + 1, set[bytes]() if major_type == _MAP else None
    while not reading.data.startswith(b"\xff", at, limit):
        if major_type < _ARRAY and at < limit and reading.data[at] >> 5 != major_type:
            raise NotInFormatError
        chunk, at = at, items.read_member(reading, _read, keys, at, limit, depth)
        if reading.is_full:
            return limit
        if major_type < _ARRAY:  # a chunk cannot take another type
            reading.groups[-1] = chunk, at, ""
    reading.number(at, at + 1, U8)
    return reading.value(start, at + 1)


# An array, a map, a COSE tag or the tag that marks CBOR.
CBOR = BinaryFormat("cbor", _read, re.compile(rb"[\x81-\x99\x9f\xa1-\xb9\xbf\xd0-\xd2\xd8\xd9]"), is_row=False)
