"""Reads the Basic Encoding Rules of ASN.1 (X.690), of which DER is a subset."""

import re

from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.infer.typed.reading import DEEPEST, BinaryFormat, NotInFormatError, Reading
from fuzzproto.session.model import Kind
from fuzzproto.session.numbers import U8, Codec

_LENGTH, _INTEGER = Codec("ber"), Codec("ber-int")
_CONSTRUCTED, _INDEFINITE = 0x20, 0x80
_BOOLEAN, _BIT_STRING, _OCTET_STRING, _NULL, _OBJECT_ID = 1, 3, 4, 5, 6
_INTEGERS = (2, 10)
_TEXTS = (12, 18, 19, 20, 22, 23, 24, 26, 27)
_SEQUENCES = (0x30, 0x31)
_LONG_TAG = re.compile(rb".[\x81-\xff]{0,3}[\0-\x7f]", re.DOTALL)
_WIDEST_NUMBER = 9


def _read(reading: Reading, start: int, limit: int, depth: int) -> int:
    data, tag, at = reading.data, reading.data[start], start + 1
    if tag & 0x1F == 0x1F:
        long_tag = _LONG_TAG.match(data, start, limit)
        at = long_tag.end() if long_tag else limit
    if not tag or at >= limit:
        raise NotInFormatError
    reading.number(start, at, U8 if at == start + 1 else Codec("be", at - start))
    if data[at] == _INDEFINITE and tag & _CONSTRUCTED:
        return reading.value(start, _read_indefinite(reading, tag, at, limit, depth))
    size, first, codec = reading.decode(_LENGTH, at, limit)
    if (end := first + size) > limit:
        raise NotInFormatError
    reading.length(at, first, codec, (first, end))
    reading.weigh(_tag_bits(reading, tag, first, end) + (4 if first > at + 1 else 0))
    if tag & _CONSTRUCTED:
        reading.values(_read, first, end, depth + 1)
        reading.bits += 5 if size else 0
    elif size:
        _read_primitive(reading, tag, first, end, depth)
    return reading.value(start, end)


def _read_indefinite(reading: Reading, tag: int, at: int, limit: int, depth: int) -> int:
    """The members end at two zero bytes."""
    reading.weigh(_tag_bits(reading, tag, at, at))
    reading.number(at, at + 1, U8)
    at += 1
    while not reading.data.startswith(b"\0\0", at, limit):
        if at >= limit or depth >= DEEPEST or reading.is_full:
            raise NotInFormatError
        at = _read(reading, at, limit, depth + 1)
    reading.number(at, at + 2, Codec("be", 2))
    reading.bits += 3
    return at + 2


def _read_primitive(reading: Reading, tag: int, start: int, end: int, depth: int) -> None:
    data = reading.data
    if tag in _INTEGERS and end - start <= _WIDEST_NUMBER:
        reading.number(start, end, _INTEGER.matching(data[start:end], int.from_bytes(data[start:end], signed=True)))
    elif tag in (*_INTEGERS, _BOOLEAN, _OBJECT_ID):
        reading.leaves.append(FieldRange(start, end, Kind.BLOB))
    else:
        if tag == _BIT_STRING:  # its first byte says how many bits are unused
            reading.number(start, start + 1, U8)
            start += 1
        may_nest = tag not in _TEXTS and not reading.is_text(start, end)
        if not (may_nest and reading.nested(_read, start, end, depth + 1, least_bits=3)):
            reading.strings.append((start, end))


def _tag_bits(reading: Reading, tag: int, start: int, end: int) -> float:
    """A universal tag says what the contents must be like. The others tend to have small numbers."""
    data, size = reading.data, end - start
    if tag >= 0x40:
        return 2 if tag < 0xC0 and tag & 0x1F < 16 else 0
    if tag in _SEQUENCES:
        return 6
    if tag in _INTEGERS:
        return 4 if size else -6
    if tag in _TEXTS:
        return 4 if reading.is_text(start, end) else -2
    if tag == _BOOLEAN:
        return 4 if size == 1 else -6
    if tag == _NULL:
        return -6 if size else 4
    if tag == _BIT_STRING:
        return 4 if size and data[start] < 8 else -6
    if tag == _OBJECT_ID:
        return 4 if size and data[end - 1] < 0x80 else -6
    return 3 if tag == _OCTET_STRING else -3


LARGE_SEQUENCE = re.compile(rb"\x30(?:\x81[\x80-\xff]|\x82[^\0])")
BER = BinaryFormat("ber", _read, re.compile(rb"[\x30\x31\x60-\x7f\xa0-\xbf]"), is_row=True)
