"""Computes the lengths, counts and checksums of a message.

Standalone scripts embed this file, so it may use only the standard library of Python 3.10.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.session.numbers import Codec

_MOST_PASSES = 4


@dataclass(frozen=True, slots=True)
class Length:
    """The size in bytes of the tokens from `first` to `last`, which are ids in the same leg."""

    first: int
    last: int
    plus: int = 0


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


Span = Length | Count | Checksum  # the rules that cover other tokens of their own leg


class Computed(NamedTuple):
    """A length, count or checksum at leaf `at`, which covers the leaves from `start` up to `end`."""

    at: int
    start: int
    end: int
    rule: Span
    codec: Codec
    checksum: Callable[[bytes], int] | None = None  # the function that a Checksum rule names


def inside_out(fields: Iterable[Computed]) -> list[Computed]:
    """Sorts fields into the order of computing: inner ones first, and checksums after all lengths and counts."""
    return sorted(fields, key=lambda field: (isinstance(field.rule, Checksum), field.end - field.start))


def compute_fields(
    pieces: list[bytes], fields: Sequence[Computed], elements: Mapping[int, Sequence[int]], copies: Mapping[int, int]
) -> None:
    """Writes each field's value into `pieces`, which holds the bytes of each leaf.

    `elements` gives the tokens that the count at a leaf counts, and `copies` how often an edit has repeated a token.
    """
    for _ in range(_MOST_PASSES):  # a number that gains a digit changes the lengths that cover it
        is_stable = True
        for at, start, end, rule, codec, checksum in fields:
            size = len(pieces[at])
            if isinstance(rule, Length):
                value = sum(map(len, pieces[start:end])) + rule.plus
            elif isinstance(rule, Count):
                value = sum(copies.get(element, 1) for element in elements[at]) + rule.plus
            else:
                assert checksum
                pieces[at] = codec.encode(0)
                value = checksum(b"".join(pieces[start:end]))
            pieces[at] = codec.encode(value)
            is_stable = is_stable and len(pieces[at]) == size
        if is_stable:
            return
