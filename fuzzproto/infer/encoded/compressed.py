"""Finds gzip, zlib and deflate streams."""

import re
import zlib
from collections.abc import Iterator
from itertools import pairwise

from fuzzproto.infer.encoded.region import PREFIX_BITS, Region, plainness, prefix_codecs
from fuzzproto.session.stdlib_encodings import LARGEST_EXPANSION, WINDOW_BITS, expand

_ZLIB_HEADERS = (bytes([first, second]) for first in range(0x08, 0x80, 0x10) for second in range(256))
_HEADER = re.compile(
    b"|".join([b"\x1f\x8b\x08", *(re.escape(pair) for pair in _ZLIB_HEADERS if int.from_bytes(pair) % 31 == 0)])
)
_MOST_ATTEMPTS = 64
_DEFLATE_SEARCHED = 256  # bytes into a message, or into its body
_MOST_RATIO = 200  # of all that a message expands to, against its own size
_LEAST_BITS, _FAMILIAR_BITS = 22.0, 14.0
_EXACT_BITS = 8.0  # for a stream that zlib would write in just this way
_FIXED_CODES = 1  # the type of a block
_JUDGED = 256  # bytes


def compressed_regions(data: bytes, limit: int) -> Iterator[Region]:
    """These streams end with a checksum, so no further evidence is needed. Together they hold up to `limit` bytes."""
    at = 0
    for _ in range(_MOST_ATTEMPTS):
        if not (header := _HEADER.search(data, at)):
            return
        at = header.start() + 1
        if region := _region(data, header.start(), _announced(header), limit):
            at, limit = region.end, limit - len(region.plain)
            yield region


def is_compressed(data: bytes) -> bool:
    """Whether all of the data is one compressed stream."""
    header = _HEADER.match(data)
    region = _region(data, 0, _announced(header) if header else "deflate", expansion_limit(data))
    return bool(region and region.end == len(data) and (header or _evidence(data, region) >= _FAMILIAR_BITS))


def deflate_regions(data: bytes, limit: int, is_familiar: bool = False) -> Iterator[Region]:
    """Raw deflate has no header or checksum, and one in a hundred random strings is a valid stream."""
    least = _FAMILIAR_BITS if is_familiar else _LEAST_BITS
    body = data.find(b"\r\n\r\n") + 4
    end = 0
    for start in dict.fromkeys([*range(min(len(data), _DEFLATE_SEARCHED)), body]):
        is_possible = start >= end and start < len(data) and (data[start] & 1 or start in (0, body))  # the last block
        if is_possible and (region := _region(data, start, "deflate", limit)) and _evidence(data, region) >= least:
            end, limit = region.end, limit - len(region.plain)
            yield region


def expansion_limit(message: bytes) -> int:
    return min(LARGEST_EXPANSION, _MOST_RATIO * len(message))


def _announced(header: re.Match[bytes]) -> str:
    return "gzip" if len(header[0]) == 3 else "zlib"


def _region(data: bytes, start: int, encoding: str, limit: int) -> Region | None:
    try:
        plain, size = expand(data[start:], WINDOW_BITS[encoding], limit)
    except ValueError:
        return None
    return Region(start, start + size, encoding, plain) if plain else None


def _evidence(data: bytes, region: Region) -> float:
    start, end, _, plain = region
    if data[start] >> 1 & 3 != _FIXED_CODES:  # a stored block gives its size twice, and a table of codes must be whole
        return _LEAST_BITS
    # Random codes give mostly ASCII, and many copies.
    pairs = dict.fromkeys(pairwise(plain[:_JUDGED]))
    bits = max(0, plainness(bytes(second for _, second in pairs)) - 0.5 * len(pairs))
    bits += PREFIX_BITS * (end == len(data) or bool(prefix_codecs(data, start, end - start)))
    is_exact = len(plain) > 3 and any(zlib.compress(plain, level, -15) == data[start:end] for level in (6, 1, 9))
    return bits + (_EXACT_BITS + len(pairs) / 4) * is_exact
