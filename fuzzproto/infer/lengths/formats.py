"""How a service writes the lengths inside its messages."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.field_cuts import FieldCutter
from fuzzproto.infer.lengths.header_lengths import HeaderLengths
from fuzzproto.session.numbers import Codec

WORK = 1_250_000  # for all the messages of a service
SEARCH_LIMIT = 3000  # lengths are looked for this far into a stretch of bytes, at most


@dataclass(frozen=True, slots=True, eq=False)
class LengthStyle:
    """How a length is written, and what it counts. The elements of a chain share one style.

    Each style exists once, and is compared by identity, which is much faster.
    """

    codec: Codec  # U8 also stands for the forms that take one byte for a small number, such as varint
    included: int | None = None  # if the length counts its own header: how much of that stands before it
    gap: int = 0  # bytes between the length and its value
    unit: int = 1


class LengthFormat(NamedTuple):
    style: LengthStyle
    tag: int  # the size of what stands before the length


class SizedElement(NamedTuple):
    """A length and its value, as offsets in wire order."""

    start: int  # of its tag
    at: int  # where the length starts
    after: int
    value: int
    end: int
    stop: int  # the end of its padding
    style: LengthStyle
    codec: Codec
    alignment: int
    margin: float  # the score with which its chain was accepted
    is_well_placed: bool  # its place in a chain is clear, or its value is a whole text

    @property
    def counted(self) -> tuple[int, int]:
        return self.value if self.style.included is None else self.at - self.style.included, self.end

    def shifted(self, by: int) -> "SizedElement":
        start, at, after, value, end, stop, style, codec, alignment, margin, is_well_placed = self
        offsets = start + by, at + by, after + by, value + by, end + by, stop + by
        return SizedElement(*offsets, style, codec, alignment, margin, is_well_placed)


Context = tuple[str, int, bytes, LengthStyle]  # its type, an offset, the bytes that identify it, and a length's style
TagScores = list[list[float]]  # for each byte of a format's tag, the score of each value


@dataclass(frozen=True, slots=True)
class EncodingProfile:
    """What the other messages of a service show about its lengths and fields."""

    order: str | None = None  # the byte order
    alignment: int = 1  # to which values are padded
    reach: int = SEARCH_LIMIT
    unusual_styles: tuple[LengthStyle, ...] = ()  # these are tried only where the recording suggests them
    seen_styles: frozenset[LengthStyle] | None = None  # once these are known, other rare styles are no longer tried
    formats: Mapping[LengthFormat, float] = field(default_factory=dict)  # those in clear use, each with a discount
    tag_scores: Mapping[LengthStyle, list[TagScores]] = field(default_factory=dict)
    context_scores: Mapping[LengthStyle, Mapping[Context, float]] = field(default_factory=dict)
    byte_codec: Codec | None = None  # what a length of one byte turns into when it grows
    header_lengths: HeaderLengths | None = None
    cutter: FieldCutter = field(default_factory=FieldCutter, compare=False)
    budget: WorkBudget = field(default_factory=lambda: WorkBudget(WORK), compare=False)
    cache: dict[Hashable, dict[Hashable, list[SizedElement]]] = field(default_factory=dict, init=False, compare=False)

    def reach_in(self, data: bytes) -> int:
        """Where the work does not suffice for all messages, the long ones have only their start searched."""
        if len(data) <= self.reach:
            return len(data)
        return self.reach if self.reach == SEARCH_LIMIT else self.reach // 4
