"""Finds text in UTF-16, and the length in characters that may stand before it."""

import re
from collections.abc import Iterator
from itertools import islice, product

from fuzzproto.infer.encoded.region import PREFIX_BITS, Region, plainness, prefix_codecs
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.encodings import decoded
from fuzzproto.session.model import Kind, Length

_RUN = re.compile(rb"(?:[\t\r\n -~\xc0-\xfe]\0){3,}")
_FOREIGN_AND_ASCII = re.compile(r"([^\0-\xff])([\0-\xff]+)")
_MOST_RUNS = 200
_LEAST_BITS = 11.0
_LETTER_BITS = 0.6  # a list of small numbers is rarely all letters
_FURTHEST = 16  # characters outside Latin-1 that are looked for on either side of a run


def utf16_regions(data: bytes) -> Iterator[Region]:
    taken = 0
    for run in islice(_RUN.finditer(data), _MOST_RUNS):
        start, end = run.span()
        if start < taken or plainness(run[0][::2]) < -PREFIX_BITS:
            continue
        # Shifted by a byte, text in one order is text in the other, so only its ends tell them apart.
        places = [(start, end), (start - 1, end + 1), (start - 1, end - 1), (start + 1, end + 1)]
        scored = [
            (_evidence(region.plain) + bonus, region)
            for bonus, own in ((0.0, places), (2 * PREFIX_BITS, _counted_places(data, start, end)))
            for first, last in own
            if first >= taken
            and (region := _text(data, "utf-16be" if (first - start) % 2 else "utf-16le", first, last))
        ]
        bits, best = max(scored, key=lambda each: each[0])
        if bits >= _LEAST_BITS:
            taken = best.end
            yield best


def character_lengths(data: bytes, region: Region) -> Iterator[FieldRange]:
    """Likeliest first. A length may count the NUL that ends the text."""
    start, end, *_ = region
    for last in (end, end + 2) if data[end : end + 2] == b"\0\0" else (end,):
        for codec in prefix_codecs(data, start, (last - start) // 2):
            yield FieldRange(start - codec.width, start, Kind.LENGTH, codec, Length(start, last, unit=2))


def _counted_places(data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The ranges around a run whose size stands in front of them. That number may look like a character itself."""
    for first, unit in product(range(max(1, start - 2 * _FURTHEST), start + 3), (1, 2)):
        for size in {data[first - back] * unit for back in (1, 2, 4) if back <= first}:
            last = first + size - 2 * (data[first + size - 2 : first + size] == b"\0\0")
            if end - 3 <= last <= end + 2 * _FURTHEST and prefix_codecs(data, first, size // unit):
                yield first, last


def _text(data: bytes, name: str, start: int, end: int) -> Region | None:
    plain = decoded(name, data[start:end]) if start < end <= len(data) else None
    is_text = plain and plain.translate(None, b"\t\r\n").decode().isprintable()
    return Region(start, end, name, plain) if plain and is_text else None


def _evidence(plain: bytes) -> float:
    """Most pairs of random bytes are a character of some large script, but few are a letter of an alphabet."""
    for char, following in _FOREIGN_AND_ASCII.findall(plain.decode()):
        if len(following) > 2 and {len(following), 2 * len(following)} & set(divmod(ord(char), 256)):
            return -100  # that is the type and the length of the next value
    foreign = [char for char in plain.decode() if not char.isascii()]
    ascii_part = plain.decode().encode("ascii", "ignore")
    letters = sum(char.isalpha() for char in ascii_part.decode())
    if 2 * letters < min(len(ascii_part), 12) or len(plain) < 3:
        return -100
    return (
        plainness(ascii_part)
        + _LETTER_BITS * letters
        + sum(1 if char.isalpha() and char < "\u0700" else -4 for char in foreign)
    )
