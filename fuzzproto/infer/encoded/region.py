"""An encoded part of a message, and the evidence that tells one from chance."""

import math
from typing import NamedTuple

from fuzzproto.session.numbers import U8, Codec

PREFIX_BITS = 6.0  # for a number in front of a region that gives its size
_JUDGED = 256  # bytes
_PREFIXES = (*(Codec(form, width) for width in (4, 2) for form in ("be", "le")), U8)
_LOWER, _UPPER, _DIGITS = bytes(range(97, 123)), bytes(range(65, 91)), b"0123456789"
_PRINTABLE = bytes(range(32, 127)) + b"\r\n\t"


class Region(NamedTuple):
    start: int
    end: int
    encoding: str
    plain: bytes


def _bits_by_byte(*shares: tuple[bytes, float]) -> list[float]:
    """How much likelier each byte is in a model than at random. The model gives each set of bytes a probability."""
    return [
        math.log2(256 * sum(share / len(members) for members, share in shares if byte in members) + 0.01)
        for byte in range(256)
    ]


_TEXT = _bits_by_byte((_LOWER, 0.62), (_UPPER + _DIGITS, 0.18), (b' \0-:./",', 0.12), (_PRINTABLE, 0.08))
_BINARY = _bits_by_byte(
    (b"\0", 0.14), (bytes(range(1, 17)), 0.16), (_LOWER, 0.3), (_PRINTABLE, 0.1), (bytes(range(256)), 0.3)
)


def plainness(data: bytes) -> float:
    """In bits, how much likelier the data is as text or as a binary message than as random bytes."""
    return max(sum(map(model.__getitem__, data[:_JUDGED])) for model in (_TEXT, _BINARY))


def prefix_codecs(data: bytes, start: int, value: int) -> list[Codec]:
    """The formats in which the number that ends at `start` has this value, widest first."""
    if not start or value & 0xFF not in data[max(0, start - 4) : start]:
        return []
    fitting = (codec for codec in _PREFIXES if codec.width <= start and value <= (codec.largest or 0))
    return [codec for codec in fitting if data[start - codec.width : start] == codec.encode(value)]
