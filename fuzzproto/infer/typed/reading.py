"""One attempt to read bytes in a self-describing format: the fields that it finds, and the evidence for them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from fuzzproto.infer.text_tokens import text_end
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.numbers import Codec

MOST_VALUES = 1000  # in one range; what follows them stays unsplit
DEEPEST = 20
HOPELESS = -12  # bits


class NotInFormatError(Exception):
    """The bytes break the format's rules, or are too unlike its usual values."""


@dataclass(slots=True)
class Reading:
    """`bits` says roughly how much likelier the bytes are in this format than in another binary protocol.

    A length that fits counts for little, since any chain of type, length and value has those.
    """

    data: bytes
    format: str
    values_left: int = MOST_VALUES
    bits: float = 0
    previous_key: int = 0  # in a format whose values have keys in a usual order
    leaves: list[FieldRange] = field(default_factory=list)
    groups: list[tuple[int, int, str]] = field(default_factory=list)  # each with its `typed`
    strings: list[Bounds] = field(default_factory=list)  # text and bytes, on which the format has no more to say

    @property
    def is_full(self) -> bool:
        return self.values_left <= 0

    def weigh(self, bits: float) -> None:
        """Counts one more value, with its evidence."""
        self.values_left -= 1
        self.bits += bits
        if self.bits < HOPELESS:
            raise NotInFormatError

    def is_text(self, start: int, end: int) -> bool:
        return text_end(self.data, start, end) == end

    def decode(self, codec: Codec, at: int, end: int) -> tuple[int, int, Codec]:
        """The number at an offset, the offset after it, and the codec that writes it in just that way."""
        decoded = codec.decode(self.data, at)
        if not decoded or decoded[1] > end:
            raise NotInFormatError
        value, after = decoded
        if after - at > 1:
            codec = codec.matching(self.data[at:after], value)
            if codec.encode(value) != self.data[at:after]:
                raise NotInFormatError
        return value, after, codec

    def number(self, start: int, end: int, codec: Codec) -> None:
        self.leaves.append(FieldRange(start, end, Kind.NUMBER, codec))

    def length(self, start: int, end: int, codec: Codec, covered: Bounds) -> None:
        self.leaves.append(FieldRange(start, end, Kind.LENGTH, codec, Length(*covered)))

    def value(self, start: int, end: int) -> int:
        self.groups.append((start, end, self.format))
        return end

    def values(self, read: "ValueReader", at: int, end: int, depth: int) -> None:
        """Reads a row of values that fills a range."""
        while at < end and depth < DEEPEST and not self.is_full:
            at = read(self, at, end, depth)

    def attempt(self) -> "Reading":
        """A reading of a part, which `adopt` keeps if it succeeds."""
        return Reading(self.data, self.format, self.values_left)

    def adopt(self, part: "Reading") -> None:
        self.values_left = part.values_left
        self.bits += part.bits
        self.leaves += part.leaves
        self.groups += part.groups
        self.strings += part.strings

    def nested(self, read: "ValueReader", start: int, end: int, depth: int, least_bits: float) -> bool:
        """Reads a string of bytes as further values, if it holds such."""
        part = self.attempt()
        try:
            part.values(read, start, end, depth)
        except NotInFormatError:
            return False
        if part.bits >= least_bits:
            self.adopt(part)
        return part.bits >= least_bits


ValueReader = Callable[[Reading, int, int, int], int]  # from the offset, the limit and the depth, to the value's end


class BinaryFormat(NamedTuple):
    name: str
    read: ValueReader
    first_byte: re.Pattern[bytes]  # with which a message may begin
    is_row: bool  # whether any value may follow the first, or only one that could begin a message too
