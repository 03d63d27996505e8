"""Computes the lengths, counts, checksums, padding and encoded groups of a message.

Standalone scripts embed this file, so it may use only the standard library of Python 3.10.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.session.numbers import U8, Codec

CHARACTERS = 0  # the unit of a length that counts the characters of UTF-8 text
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_MOST_PASSES = 8


@dataclass(frozen=True, slots=True)
class Length:
    """The size of the tokens from `first` to `last`, which are ids in the same leg, in units of so many bytes."""

    first: int
    last: int
    plus: int = 0
    unit: int = 1

    def value(self, covered: Sequence[bytes]) -> int:
        if self.unit == CHARACTERS:
            return sum(len(piece.translate(None, _CONTINUATION_BYTES)) for piece in covered) + self.plus
        return -(-sum(map(len, covered)) // self.unit) + self.plus


@dataclass(frozen=True, slots=True)
class Count:
    """How many sibling tokens there are from `first` to `last`."""

    first: int
    last: int
    plus: int = 0


@dataclass(frozen=True, slots=True)
class Checksum:
    """A checksum of the tokens from `first` to `last`. If it lies among them, it counts as zeros."""

    first: int
    last: int
    algorithm: str


@dataclass(frozen=True, slots=True)
class Padding:
    """As many `fill` bytes as bring the tokens from `first` to `last` to a multiple of `alignment`."""

    first: int
    last: int
    alignment: int
    fill: int = 0

    def value(self, covered: Sequence[bytes]) -> bytes:
        return bytes([self.fill]) * (-sum(map(len, covered)) % self.alignment)


Span = Length | Count | Checksum | Padding  # the rules that cover other tokens of their own leg


@dataclass(frozen=True, slots=True)
class Encoded:
    """The tokens from `first` to `last` are the plain form of a group. They are sent only as part of its encoding."""

    first: int
    last: int


class Computed(NamedTuple):
    """A derived value at leaf `at`, which covers the leaves from `start` up to `end`."""

    at: int
    start: int
    end: int
    rule: Span | Encoded
    codec: Codec = U8
    checksum: Callable[[bytes], int] | None = None  # the function that a Checksum rule names
    encode: Callable[[bytes], bytes] | None = None


def inside_out(fields: Iterable[Computed]) -> list[Computed]:
    """Sorts fields into the order of computing.

    The plain form of a group stands behind all that holds it, so the last layer goes first. Within a layer, the encoded
    groups go first and the checksums last, and otherwise the inner fields go before the outer ones. A checksum
    goes after the checksums that it covers.
    """
    fields = list(fields)
    layers = sorted(field.start for field in fields if isinstance(field.rule, Encoded))
    sums = sorted(field.at for field in fields if isinstance(field.rule, Checksum))

    def rank(field: Computed) -> tuple[int, bool, int, int]:
        at, start, end, rule, *_ = field
        others = bisect_left(sums, end) - bisect_left(sums, start) - (start <= at < end)
        depth = 1 + others if isinstance(rule, Checksum) else 0
        return -bisect_right(layers, at), not isinstance(rule, Encoded), depth, end - start

    return sorted(fields, key=rank)


def compute_fields(
    pieces: list[bytes], fields: Sequence[Computed], elements: Mapping[int, Sequence[int]], copies: Mapping[int, int]
) -> None:
    """Writes each field's value into `pieces`, which holds the bytes of each leaf.

    `elements` gives the tokens that the count at a leaf counts, and `copies` how often an edit has repeated a token.
    """
    for _ in range(_MOST_PASSES):  # a number that gains a digit changes the lengths that cover it
        is_stable = True
        for at, start, end, rule, codec, checksum, encode in fields:
            size = len(pieces[at])
            if isinstance(rule, Length):
                pieces[at] = codec.encode(rule.value(pieces[start:end]))
            elif isinstance(rule, Count):
                pieces[at] = codec.encode(sum(copies.get(element, 1) for element in elements[at]) + rule.plus)
            elif isinstance(rule, Padding):
                pieces[at] = b""
                pieces[at] = rule.value(pieces[start:end])
            elif encode:
                pieces[at] = encode(b"".join(pieces[start:end]))
            elif checksum:
                pieces[at] = codec.encode(0)
                pieces[at] = codec.encode(checksum(b"".join(pieces[start:end])))
            is_stable = is_stable and len(pieces[at]) == size
        if is_stable:
            return
