"""The guesses that the search for a checksum makes: where it stands, what it covers, and which algorithms to try."""

import string
from collections.abc import Callable, Iterator
from enum import Enum, auto
from operator import itemgetter
from typing import NamedTuple

from fuzzproto.session.numbers import U8, Codec

FURTHEST_START = 16
LONGEST_TERMINATOR = 2
_LONGEST_SEPARATOR = 4
_FURTHEST_OFFSET = 24
_SHORT_HEADER = 12
_LONGEST_HEADER = 32
_LONGEST_MAGIC = 4
_DELAY = 4.5  # steps
_HEX_DIGITS = string.hexdigits.encode()
_WIDTHS = (4, 2, 1, 3, 8, 16, 32, 20, 12, 10, 6, 28, 48, 64)


class Family(Enum):
    COMMON = auto()
    RARE = auto()
    UNKNOWN_CRC = auto()


class Slot(NamedTuple):
    """A place for a checksum of `width` bytes. `offset` counts from the end if it is negative."""

    offset: int
    width: int
    codecs: tuple[Codec, ...]  # all of one size

    @property
    def size(self) -> int:
        return self.codecs[0].width

    @property
    def is_text(self) -> bool:
        return self.codecs[0].is_text

    def fits(self, message: bytes) -> bool:
        """Whether the message has room for it, and digits there if it is text."""
        codec = self.codecs[0]
        written = message[self.offset : self.offset + codec.width or None]
        return len(written) == codec.width and (codec.is_fixed or not written.strip(_HEX_DIGITS))


class CoveredRange(NamedTuple):
    """As in ChecksumSpec."""

    start: int
    end_gap: int = 0
    header_end: int = 0


class GuessSet(NamedTuple):
    slots: tuple[Slot, ...]
    coverages: Callable[[Slot], Iterator[CoveredRange]]
    family: Family
    cost: int  # the bits of evidence that go on the number of guesses, in this set and the likelier ones


def binary_codecs(width: int) -> tuple[Codec, ...]:
    return (U8,) if width == 1 else (Codec("be", width), Codec("le", width)) if width <= 8 else (Codec("be", width),)


def _forms(width: int) -> Iterator[tuple[Codec, ...]]:
    yield binary_codecs(width)
    yield Codec("hex", 2 * width), Codec("HEX", 2 * width)
    if width == 1:
        yield (Codec("decimal", 3),)


def _before_trailer(slot: Slot, starts: range = range(FURTHEST_START)) -> Iterator[CoveredRange]:
    separators = range(_LONGEST_SEPARATOR + 1 if slot.is_text else 1)
    return (CoveredRange(start, separator - slot.offset) for start in starts for separator in separators)


def _behind_long_header(slot: Slot) -> Iterator[CoveredRange]:
    return _before_trailer(slot, range(FURTHEST_START, _LONGEST_HEADER + 5))


def _rest_or_all(slot: Slot, end_gap: int = 0) -> Iterator[CoveredRange]:
    yield from (CoveredRange(slot.offset + slot.size, end_gap), CoveredRange(0, end_gap))


def _most_of_message(slot: Slot) -> Iterator[CoveredRange]:
    """Without a magic number, or without more of the header."""
    after = slot.offset + slot.size
    return map(CoveredRange, (*range(1, min(slot.offset, _LONGEST_MAGIC) + 1), *range(after + 1, after + 9)))


def _up_to_terminator(slot: Slot) -> Iterator[CoveredRange]:
    return (coverage for size in range(1, LONGEST_TERMINATOR + 1) for coverage in _rest_or_all(slot, size))


def _header_before(slot: Slot) -> Iterator[CoveredRange]:
    return (CoveredRange(start, 0, slot.offset) for start in range(min(slot.offset - 1, _LONGEST_MAGIC + 1)))


def _header_around(slot: Slot) -> Iterator[CoveredRange]:
    """The header includes its checksum, as in IPv4."""
    after = slot.offset + slot.size
    return (
        CoveredRange(0, 0, end)
        for end in range(after, min(after + 12, _LONGEST_HEADER) + 1)
        if end == after or end % 4 == 0
    )


_PLACES = [(width, codecs) for width in _WIDTHS for codecs in _forms(width)]
_TRAILERS = tuple(
    Slot(-codecs[0].width - terminator, width, codecs)
    for terminator in range(LONGEST_TERMINATOR + 1)
    for width, codecs in _PLACES
)
_HEADERS = tuple(Slot(offset, *place) for offset in range(_FURTHEST_OFFSET) for place in _PLACES)
_NEAR, _FAR = (
    tuple(Slot(offset, *place) for offset in offsets for place in _PLACES if place[0] <= 8)
    for offsets in (range(_SHORT_HEADER), range(_SHORT_HEADER, _LONGEST_HEADER))
)


def _scheduled(*steps: list[GuessSet]) -> list[tuple[bool, list[GuessSet]]]:
    """Each step comes twice: for its likely placements, and some steps later for the others."""
    turns = [
        (at + _DELAY * (not is_likely), is_likely, step) for at, step in enumerate(steps) for is_likely in (True, False)
    ]
    return [(is_likely, step) for _, is_likely, step in sorted(turns, key=itemgetter(0))]


COMMON_COST = 14
# The steps go from likelier to less likely. A search ends after the first one that explains every message.
BODY_GUESSES = _scheduled(
    [
        GuessSet(_TRAILERS, _before_trailer, Family.COMMON, COMMON_COST),
        GuessSet(_TRAILERS, _before_trailer, Family.RARE, 16),
    ],
    [
        GuessSet(_HEADERS, _rest_or_all, Family.COMMON, COMMON_COST),
        GuessSet(_HEADERS, _most_of_message, Family.COMMON, COMMON_COST),
    ],
    [GuessSet(_TRAILERS, _behind_long_header, Family.COMMON, 17)],
    [GuessSet(_HEADERS, _rest_or_all, Family.RARE, 17)],
    [GuessSet(_TRAILERS, _before_trailer, Family.UNKNOWN_CRC, 10)],
    [GuessSet(_HEADERS, _up_to_terminator, Family.COMMON, 18)],
    [GuessSet(_HEADERS, _rest_or_all, Family.UNKNOWN_CRC, 11)],
    [GuessSet(_HEADERS, _most_of_message, Family.RARE, 19), GuessSet(_TRAILERS, _behind_long_header, Family.RARE, 19)],
)
HEADER_GUESSES = _scheduled(
    *(
        step
        for slots in (_NEAR, _FAR)
        for step in (
            [GuessSet(slots, _header_before, Family.COMMON, 13), GuessSet(slots, _header_around, Family.COMMON, 16)],
            [GuessSet(slots, _header_before, Family.RARE, 17)],
            [GuessSet(slots, _header_before, Family.UNKNOWN_CRC, 11)],
        )
    )
)
