"""Every way to read the bytes at an offset as a number that could be a length."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from fuzzproto.session.numbers import U8, Codec

# With the cost of each. Of the readings that give one value, the widest is the likeliest.
_WHOLE = {
    U8: 0.4,
    **{Codec(form, width): cost for width, cost in ((2, 0.2), (4, 0.0), (3, 0.9), (8, 0.1)) for form in ("be", "le")},
    Codec("varint"): 0.5,
    Codec("ber"): 0.6,
    Codec("quic"): 1.5,
    Codec("lenenc"): 2.5,
    Codec("coap"): 2.0,
    **{Codec(form): 2.0 for form in ("cbor-bytes", "cbor-text", "msgpack-bin", "msgpack-str")},
    **{Codec("bcd", width): 2.4 - width / 10 for width in (1, 2, 3, 4)},
    **{Codec(form, width): 1.0 for form in ("decimal", "hex", "HEX") for width in (8, 6, 4, 3, 2, 1)},
}
_SHARED = (U8, *(Codec(form, width) for width in (2, 3, 4) for form in ("be", "le")))
_MASK_COST = 2.5
_SHIFT_COST = 1.5
_FEWEST_BITS = 4


class Number(NamedTuple):
    start: int
    end: int
    codec: Codec
    value: int
    cost: float


@lru_cache(maxsize=4096)
def numbers_at(data: bytes, at: int, largest: int) -> tuple[Number, ...]:
    return tuple(number for number in (*_whole(data, at), *_partial(data, at)) if 0 < number.value <= largest)


def _whole(data: bytes, at: int) -> Iterator[Number]:
    for codec, cost in _WHOLE.items():
        if decoded := codec.decode(data, at):
            value, end = decoded
            written = data[at:end]
            is_part_of_digits = codec.is_text and data[max(0, at - 1) : at].isdigit()
            if (exact := codec.matching(written, value)).encode(value) == written:
                yield Number(at, end, exact, value, cost + 2 * is_part_of_digits)


def _partial(data: bytes, at: int) -> Iterator[Number]:
    """A number that shares its field with flags. It takes in the zero bits above it."""
    for whole in _SHARED:
        field, end = whole.decode(data, at) or (0, at)
        size = 8 * whole.width
        tops = [size, *(top for top in range(size - 1, max(0, size - 9), -1) if field >> top & 1)]
        for shift in range(8) if field else ():
            for top in (top for top in tops if top - shift >= _FEWEST_BITS and (shift or top < size)):
                mask = (1 << top) - (1 << shift)
                codec = Codec(whole.form, whole.width, mask, field & ~mask)
                cost = _MASK_COST + _SHIFT_COST * bool(shift) + (0.5 if whole.width == 3 else -whole.width / 10)
                yield Number(at, end, codec, (field & mask) >> shift, cost)
