"""Scores the evidence for and against reading some bytes as a length. Every score is roughly in bits.

Evidence is a value that lands somewhere notable: on the end of a run of text, on another element of the same format, or
on the end of what holds it. The cost of starting a chain stands for all the other formats and offsets that were tried.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fuzzproto.session.numbers import U8, Codec

_NOT_PRINTABLE = re.compile(rb"[^ -~]")
_NOT_TEXT = re.compile(rb"[^\t\r\n -~]")

_ANCHORED = 6.0  # the cost of a new chain where something has just begun or ended
_ANYWHERE = 10.0
_FAMILIAR = 3.0  # the discount for a format that other messages clearly use


class LengthFormat(NamedTuple):
    """How the header of a type-length-value element is written."""

    tag: int  # the size of what stands before the length
    codec: Codec
    inclusive: bool  # the length counts the tag and itself


@dataclass(frozen=True, slots=True)
class EncodingProfile:
    """How the other messages of a service write their lengths."""

    order: str | None = None  # the byte order
    length_formats: frozenset[LengthFormat] = frozenset()
    # By offset and codec: how many different values have been seen of a length that counts the rest of the payload.
    remainder_lengths: Mapping[tuple[int, Codec], int] = field(default_factory=dict)


class SizedElement(NamedTuple):
    """A length and its value, as offsets."""

    at: int  # where the length starts
    after: int  # where the length ends and the value starts
    end: int


class LengthScorer:
    LEAST_COST = 1.0
    SHARED_END = 2.0

    def __init__(self, data: bytes, encoding: EncodingProfile, known: Sequence[tuple[int, int]]) -> None:
        self._data, self._encoding, self._known = data, encoding, known
        filled = len(data.rstrip(b"\0"))
        self._end_mark = filled - 1 if data[filled - 1 : filled] == b"\xff" else filled if filled < len(data) else -1
        self._has_wide_strings = LengthFormat(0, Codec("be", 2), False) in encoding.length_formats
        self._costs: dict[tuple[LengthFormat, bool], tuple[float, float]] = {}

    def costs(self, length_format: LengthFormat, chained: bool) -> tuple[float, float]:
        """The costs of starting a chain of elements: on a known boundary, and anywhere else."""
        if (length_format, chained) not in self._costs:
            tag, codec, inclusive = length_format
            # Three bytes are rare, except after a type byte, with which they fill a word.
            has_odd_width = codec.width == 3 and tag != 1
            rarity = (1.5 if inclusive else 0) + (0.3 if codec.form == "le" else 0) + (2.0 if has_odd_width else 0)
            if length_format in self._encoding.length_formats:
                rarity -= _FAMILIAR
            placed = min(2.5, 0.5 * tag)
            if not tag and not inclusive and codec is not U8:
                placed -= 1.0
            unplaced = 0.1 * tag if chained or inclusive else 100 * tag  # nothing shows the tag of a lone element
            self._costs[length_format, chained] = _ANCHORED + rarity + placed, _ANYWHERE + rarity + unplaced
        return self._costs[length_format, chained]

    def element(self, codec: Codec, at: int, after: int, end: int) -> float:
        """Scores one length and its value on their own."""
        data, size = self._data, end - after
        if codec is not U8:
            # 0 and 1 are the commonest of all numbers, so that they fit means nothing.
            score = (-1.6 if size < 2 else 0.3 if size < 4 else 1.3 if size <= 0xFF else 2.5) + 0.2 * (after - at)
            score = score if codec.is_fixed or codec.form == "ber" else -1.0
        elif self._is_inside_text(at):
            return -5.0
        else:
            score = -2.5 if not size else 0.2 if size <= 32 else -1.5
            if at and not data[at - 1] and self._has_wide_strings:
                score -= 4.0  # more likely the low half of another such length
        if self._known and any(start < end < stop for start, stop in self._known):
            return -20.0
        if size >= 4 and (after, end) in self._known:
            return score + 10.5
        if size and not (_NOT_PRINTABLE if codec is U8 else _NOT_TEXT).search(data, after, end):
            ends_text = end == len(data) or not 0x20 <= data[end] < 0x7F
            return score + 1.3 * min(size, 6) + (3.0 if ends_text else -3.5 if size >= 6 else -1.3 * size)
        return score - 4.0 if end < len(data) and self._is_inside_text(end) else score

    def link(self, codec: Codec, tag: int, element: SizedElement, following: SizedElement) -> float:
        """Scores two elements as neighbours in one chain, where they often have similar types."""
        ours, theirs = self._data[element.at - tag : element.at], self._data[following.at - tag : following.at]
        if codec is U8 and not tag:  # with no type to compare, only text shows that this is an element
            return -1.0 if _NOT_PRINTABLE.search(self._data, element.after, element.end) else 0.8
        if codec is U8:
            return 0.8 if (any(ours) and any(theirs)) else -2.0  # zeros are a number's high bytes
        alike = sum(0 != one == other for one, other in zip(ours, theirs, strict=True))
        return 1.2 + 0.8 * min(alike, 3) - 0.15 * tag - (1.5 if tag > 0 and not any(ours + theirs) else 0)

    def ending(self, codec: Codec, at: int, after: int, end: int, counts_rest: bool) -> float:
        """Scores an element for ending where the data ends, or where its padding or end mark starts."""
        size = end - after
        if end != len(self._data):
            if end != self._end_mark or not size:
                return 0.0
            return 7.0 if self._data[end] == 0xFF else 3.0
        if not size:
            return 3.5 if codec is not U8 else 2.0
        precedent = min(12.0, 5.0 * (self._encoding.remainder_lengths.get((at, codec), 1) - 1)) if counts_rest else 0.0
        return precedent + (4.5 if size <= 4 else 6.5 if size <= 16 else 7.5) + (0 if codec is U8 else 1)

    def _is_inside_text(self, at: int) -> bool:
        return at >= 2 and not _NOT_PRINTABLE.search(self._data, at - 2, at + 2)
