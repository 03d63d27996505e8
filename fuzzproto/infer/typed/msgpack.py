"""Reads MessagePack."""

import re

from fuzzproto.infer.typed import items
from fuzzproto.infer.typed.reading import BinaryFormat, NotInFormatError, Reading
from fuzzproto.session.numbers import Codec

_INTEGER, _SIGNED = Codec("msgpack"), Codec("msgpack-signed")
_TEXT, _BYTES, _EXTENSION = Codec("msgpack-str"), Codec("msgpack-bin"), Codec("msgpack-ext")
_ARRAY, _MAP = Codec("msgpack-array"), Codec("msgpack-map")
_HEADS = {
    byte: codec
    for codec in (_INTEGER, _TEXT, _BYTES, _EXTENSION, _ARRAY, _MAP)
    for byte in range(256)
    if codec.decode(bytes([byte]) + bytes(8))
}
_CONSTANTS = (0xC0, 0xC2, 0xC3)
_FLOAT_SIZES = {0xCA: 4, 0xCB: 8}


def _read(reading: Reading, start: int, limit: int, depth: int) -> int:
    byte = reading.data[start]
    codec = _HEADS.get(byte)
    if codec is _INTEGER:
        # Some encoders give a positive number a signed type.
        is_signed = 0xD0 <= byte <= 0xD3 and reading.data[start + 1 : start + 2] < b"\x80"
        return items.read_integer(reading, _SIGNED if is_signed else codec, start, limit)
    if codec is _ARRAY or codec is _MAP:
        return items.read_container(reading, _read, codec, start, limit, depth)
    if codec:
        return items.read_string(reading, codec, start, limit, codec is _TEXT, type_size=int(codec is _EXTENSION))
    if byte in _CONSTANTS:
        return items.read_constant(reading, start)
    if byte in _FLOAT_SIZES:
        return items.read_float(reading, _FLOAT_SIZES[byte], start, limit)
    raise NotInFormatError


MSGPACK = BinaryFormat("msgpack", _read, re.compile(rb"[\x81-\x8f\x91-\x9f\xdc-\xdf]"), is_row=False)
