"""Finds text in UTF-16, and the length in characters that may stand before it."""

import re
from collections.abc import Iterator
from itertools import islice, product

from fuzzproto.infer.encoded.region import Region, plainness, prefix_codec
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.encodings import decoded
from fuzzproto.session.model import Kind, Length

_RUN = re.compile(rb"(?:[\t\r\n -~\xc0-\xfe]\0){3,}")
_MOST_RUNS = 200
_LEAST_BITS = 5.0
_FURTHEST = 32  # characters outside Latin-1 that are looked for on either side of a run


def utf16_regions(data: bytes) -> Iterator[Region]:
    taken = 0
    for run in islice(_RUN.finditer(data), _MOST_RUNS):
        start, end = run.span()
        if start < taken or plainness(run[0][::2]) < _LEAST_BITS - 3:
            continue
        # Shifted by a byte, text in one order is text in the other, so only its ends tell them apart.
        guesses = [("utf-16le", start, end), ("utf-16be", start - 1, end + 1), ("utf-16be", start - 1, end - 1)]
        guesses += [("utf-16be", start + 1, end + 1)]
        region = _counted(data, start, end, taken) or max(
            (region for name, first, last in guesses if (region := _text(data, name, first, last, taken))),
            key=lambda region: plainness(region.plain),
        )
        if plainness(region.plain) >= _LEAST_BITS - 3 * bool(character_length(data, region)):
            taken = region.end
            yield region


def character_length(data: bytes, region: Region) -> FieldRange | None:
    """It may count the NUL that ends the text."""
    start, end, *_ = region
    for last in (end, end + 2) if data[end : end + 2] == b"\0\0" else (end,):
        if codec := prefix_codec(data, start, (last - start) // 2):
            return FieldRange(start - codec.width, start, Kind.LENGTH, codec, Length(start, last, unit=2))
    return None


def _counted(data: bytes, start: int, end: int, floor: int) -> Region | None:
    """The text around a run whose size stands in front of it. That number may look like a character itself."""
    found = []
    for first, unit in product(range(max(floor, start - _FURTHEST, 1), start + 3), (1, 2)):
        for size in {data[first - 1] * unit, *(data[first - back] * unit for back in (2, 4) if back <= first)}:
            name = "utf-16be" if (first - start) % 2 else "utf-16le"
            last = first + size - 2 * (data[first + size - 2 : first + size] == b"\0\0")
            is_around = end - 3 <= last <= end + 2 * _FURTHEST and prefix_codec(data, first, size // unit)
            if is_around and (region := _text(data, name, first, last, floor)):
                found.append(region)
    return max(found, key=lambda region: plainness(region.plain.decode().encode("ascii", "ignore")), default=None)


def _text(data: bytes, name: str, start: int, end: int, floor: int) -> Region | None:
    plain = decoded(name, data[start:end]) if floor <= start < end <= len(data) else None
    is_text = plain and plain.translate(None, b"\t\r\n").decode().isprintable()
    return Region(start, end, name, plain) if plain and is_text else None
