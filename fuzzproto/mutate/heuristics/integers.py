"""Boundary values for numbers, in text and in binary, and wrong lengths, counts and checksums."""

import struct
from collections.abc import Iterator
from functools import cache
from random import Random

from fuzzproto.mutate.heuristics.base import TokenHeuristic, spread
from fuzzproto.mutate.sites import FieldInfo
from fuzzproto.session.edits import Change, Shift, Splice, overwrite, replace
from fuzzproto.session.model import Kind
from fuzzproto.session.numbers import Codec

_SMALL_BLOB = 8
_LIMITS = (
    *(0, -1, 1),
    *(limit for bits in (32, 16, 8, 64, 24) for limit in (2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 1, 2**bits)),
    *(
        limit
        for bits in (32, 16, 8, 64)
        for limit in (-(2 ** (bits - 1)), -(2 ** (bits - 1)) - 1, 2**bits - 2, 2**bits + 1)
    ),
    *(2**30, 2**28, 2**20, 2**62, 1000, 100, 10**9, 10**30),  # sizes that wrap once they are multiplied
)
_NOT_INTEGERS = (
    b"1.5",
    b"1e999",
    b"NaN",
    b"-inf",
    b"-0",
    b"1e-999",
    b"1.7976931348623159e308",
    b"-",
    b"0x",
    b"1_0",
    b"--1",
)
_FLOATS = (float("nan"), float("inf"), float("-inf"), 3.4e38)
_TYPED_FORMS = ("ber-int", "cbor", "msgpack")  # with these, every value stays well-formed
_STEPS = (1, -1, 2, -2, 4, -4, 8, 16, 256)


@cache
def _limits(codec: Codec) -> tuple[Change, ...]:
    values = [codec.encode(limit) for limit in _LIMITS if codec.largest is None or abs(limit) <= codec.largest]
    if codec.is_text:
        values += _NOT_INTEGERS
    elif codec.form.startswith(_TYPED_FORMS):
        values += [codec.encode(limit) for limit in (codec.largest or 2**1024, codec.least)]
    elif not codec.is_fixed:
        values += [b"\x80", b"\xff" * 4, b"\xff" * 12 + b"\x01", b"\x84\xff\xff\xff\xff", b"\x88" + b"\xff" * 8]
    elif codec.width in (4, 8):
        flat = (">" if codec.form == "be" else "<") + ("f" if codec.width == 4 else "d")
        values += [struct.pack(flat, value) for value in _FLOATS]
    return tuple(map(replace, values))


def _of_number(data: bytes, codec: Codec) -> Iterator[Change]:
    value = (codec.decode(data) or (0,))[0]
    limits = _limits(codec)
    yield from limits[:2]
    yield from map(Shift, _STEPS[:2])
    yield from limits[2:]
    yield from map(Shift, (*_STEPS[2:], value, -value // 2, -2 * value))
    if codec.is_text:
        yield from (replace(form % value) for form in (b"0x%x", b"0%o", b"+%d", b"%d.0", b"%de3", b"%dx"))
        yield replace(f"0b{value:b}".encode())
        yield from (Shift(2**bits) for bits in (16, 32, 64))  # the same value, once it is truncated
    elif not codec.is_fixed:
        yield replace(Codec(codec.form, len(data) + 3).encode(value))


def _in_blob(data: bytes) -> Iterator[Change]:
    """Any offset of a blob may start a number."""
    if len(data) <= _SMALL_BLOB:
        for form in ("be", "le"):
            codec = Codec(form, len(data))
            yield from _limits(codec)
            yield from (replace(Shift(step).apply(data, codec)) for step in _STEPS[:4])
    offsets = spread(len(data), 64)
    for value in (b"\xff", b"\0", b"\x80", b"\xff\xff", b"\0\0", b"\x7f", b"\xff" * 4, b"\0" * 4):
        yield from (overwrite(value, at) for at in offsets if at + len(value) <= len(data))
    for step in (1, -1):
        yield from (overwrite(bytes([(data[at] + step) % 256]), at) for at in offsets)
    for signed in (b"\x80\0", b"\x7f\xff", b"\x80\0\0\0", b"\x7f\xff\xff\xff"):
        for value in (signed, signed[::-1]):
            yield from (overwrite(value, at) for at in offsets if at + len(value) <= len(data))


def _integers(info: FieldInfo) -> Iterator[Change]:
    return _of_number(info.data, info.codec) if info.codec else _in_blob(info.data)


def _any_integer(info: FieldInfo, random: Random) -> Change:
    value = random.getrandbits(random.choice((3, 7, 8, 16, 32))) * random.choice((1, 1, -1))
    if info.codec:
        return random.choice((Shift(value or 1), replace(info.codec.encode(value))))
    codec = Codec(random.choice(("be", "le")), min(len(info.data), random.choice((1, 2, 4, 8))))
    at = random.randrange(len(info.data) - codec.width + 1)
    return overwrite(codec.encode(random.choice((value, random.choice(_LIMITS)))), at)


def _wrong_lengths(info: FieldInfo) -> Iterator[Change]:
    return _of_number(info.data, info.codec) if info.codec else iter(())


def _wrong_checksums(info: FieldInfo) -> Iterator[Change]:
    yield from (Shift(1), Splice(b"\0", len(info.data)), Splice(b"\xff", len(info.data)))


def _holds_numbers(info: FieldInfo) -> bool:
    return info.kind in (Kind.NUMBER, Kind.COUNTER, Kind.PORT) or (
        info.kind in (Kind.BLOB, Kind.ECHO) and (not info.is_text or bool(info.codec)) and bool(info.data)
    )


INTEGER = TokenHeuristic("integer", 4, _holds_numbers, _integers, _any_integer)
WRONG_LENGTH = TokenHeuristic(
    "wrong-length", 2, lambda info: info.kind in (Kind.LENGTH, Kind.COUNT), _wrong_lengths, _any_integer
)
WRONG_CHECKSUM = TokenHeuristic("wrong-checksum", 0.2, lambda info: info.kind is Kind.CHECKSUM, _wrong_checksums)
