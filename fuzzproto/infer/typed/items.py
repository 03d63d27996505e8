"""What CBOR and MessagePack share: a head gives an item's type, and its value, its size or its number of members."""

import struct

from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.infer.typed.reading import DEEPEST, NotInFormatError, Reading, ValueReader
from fuzzproto.session.model import Count, Kind
from fuzzproto.session.numbers import U8, Codec

_FLOATS = {2: ">e", 4: ">f", 8: ">d"}


def read_integer(reading: Reading, codec: Codec, start: int, limit: int) -> int:
    _, end, written = reading.decode(codec, start, limit)
    reading.weigh(_head_bits(end - start, written))
    reading.number(start, end, written)
    return reading.value(start, end)


def read_constant(reading: Reading, start: int) -> int:
    """True, false or null."""
    reading.weigh(2)
    reading.number(start, start + 1, U8)
    return reading.value(start, start + 1)


def read_float(reading: Reading, size: int, start: int, limit: int) -> int:
    if (end := start + 1 + size) > limit:
        raise NotInFormatError
    (value,) = struct.unpack_from(_FLOATS[size], reading.data, start + 1)
    reading.weigh(min(size, 6) if not value or 1e-6 < abs(value) < 1e12 else -2)
    reading.number(start, start + 1, U8)
    reading.number(start + 1, end, Codec("be", size))
    return reading.value(start, end)


def read_string(reading: Reading, codec: Codec, start: int, limit: int, is_text: bool, type_size: int = 0) -> int:
    """`type_size` bytes stand between the head and the string, and are not counted."""
    size, after, written = reading.decode(codec, start, limit)
    first = after + type_size
    if (end := first + size) > limit:
        raise NotInFormatError
    bits = _head_bits(after - start, written)
    if is_text:
        bits += min(2 + 1.5 * size, 7) if reading.is_text(first, end) else -8
    reading.weigh(bits)
    reading.length(start, after, written, (first, end))
    if type_size:
        reading.number(after, first, U8)
    reading.strings.append((first, end))
    return reading.value(start, end)


def read_container(reading: Reading, read: ValueReader, codec: Codec, start: int, limit: int, depth: int) -> int:
    """An array or a map. If it is too large or too deep, the rest of the range stays unsplit."""
    count, first, written = reading.decode(codec, start, limit)
    if count > limit - first:
        raise NotInFormatError
    reading.weigh(_head_bits(first - start, written) + (2 if count else 0))
    at, keys = first, set[bytes]() if codec.form.endswith("map") else None
    for _ in range(count):
        at = read_member(reading, read, keys, at, limit, depth)
        if reading.is_full:
            return limit
    if count:
        reading.leaves.append(FieldRange(start, first, Kind.COUNT, written, Count(first, at)))
    else:
        reading.number(start, first, written)
    return reading.value(start, at)


def read_member(reading: Reading, read: ValueReader, keys: set[bytes] | None, at: int, limit: int, depth: int) -> int:
    """An array's value, or a map's key and value. `keys` has the map's earlier keys."""
    if depth >= DEEPEST:
        reading.values_left = 0
        return limit
    if at >= limit:
        raise NotInFormatError
    strings = len(reading.strings)
    end = read(reading, at, limit, depth + 1)
    if keys is None or reading.is_full:
        return end
    key = reading.data[at:end]
    if end >= limit or key in keys:
        raise NotInFormatError
    keys.add(key)
    # Keys are names or small numbers.
    is_name = len(reading.strings) == strings + 1 and reading.is_text(*reading.strings[-1])
    reading.bits += 2 if is_name or key < b"\x28" else -4
    end = read(reading, end, limit, depth + 2)
    reading.groups.append((at, end, ""))
    return end


def _head_bits(size: int, written: Codec) -> float:
    """Encoders choose the shortest head."""
    return 0 if size == 1 else 2 if written.width == 1 else -1
