"""Applies a Wireshark dissector's fields to a message.

Inference still runs inside the fields that it does not split.
"""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.text_tokens import is_text_message
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.model import Kind, Leg, Length, Session
from fuzzproto.session.numbers import DECIMAL, U8, Codec

_NAMED_AS_LENGTH = re.compile(r"(len|length|size|bytes?_?(cnt|count))(_\w+)?$")
_NAMED_AS_LIMIT = re.compile(r"max|limit|window|bits|prefix|mask|udp_payload|key_length|attr")
_FURTHEST_VALUE = 32  # bytes between a length and the field that it measures


class Hint(NamedTuple):
    """A field as a dissector reports it. `value` is set if it is a number."""

    start: int
    end: int
    name: str
    value: int | None

    @property
    def bounds(self) -> tuple[int, int]:
        return self.start, self.end


def hinted_lengths(data: bytes, hints: Sequence[Hint]) -> list[FieldRange]:
    cuts = _cuts(data, hints)
    numbers = _numbers(data, hints, cuts) if not is_text_message(data) else ()
    return [length for hint, codec in numbers if (length := _length(hint, codec, hints, cuts))]


def hinted(session: Session, hints: Mapping[bytes, Sequence[Hint]]) -> Session:
    return replace(session, legs=tuple(with_hints(leg, hints.get(leg.data, ())) for leg in session.legs))


def with_hints(leg: Leg, hints: Sequence[Hint]) -> Leg:
    if not hints:
        return leg
    field_map = FieldMap.of(leg)
    for hint in sorted(hints, key=lambda hint: hint.start - hint.end):
        field_map.name(hint.start, hint.end, hint.name)
    return replace(leg, tokens=field_map.build())


def _cuts(data: bytes, hints: Sequence[Hint]) -> list[int]:
    return sorted({0, len(data), *(at for hint in hints for at in hint.bounds)})


def _numbers(data: bytes, hints: Sequence[Hint], cuts: list[int]) -> list[tuple[Hint, Codec]]:
    leaves = (hint for hint in hints if _is_leaf(hint, cuts))
    return [(hint, codec) for hint in leaves if (codec := _codec(data[hint.start : hint.end], hint.value))]


def _is_leaf(hint: Hint, cuts: list[int]) -> bool:
    return cuts[bisect_left(cuts, hint.start) + 1] == hint.end


def _codec(written: bytes, value: int | None) -> Codec | None:
    if value is None or len(written) > 8:
        return None
    fixed = (U8,) if len(written) == 1 else (Codec("be", len(written)), Codec("le", len(written)))
    variable = (codec.matching(written, value) for codec in (Codec("varint"), Codec("ber"), DECIMAL))
    return next((codec for codec in (*fixed, *variable) if codec.encode(value) == written), None)


def _length(hint: Hint, codec: Codec, hints: Sequence[Hint], cuts: list[int]) -> FieldRange | None:
    """Finds what a length field counts. A dissector does not say, so this goes by its other fields' boundaries."""
    leaf_name = hint.name.rpartition(".")[2].lower()
    if hint.value is None or not _NAMED_AS_LENGTH.search(leaf_name) or _NAMED_AS_LIMIT.search(leaf_name):
        return None
    size, bounds = hint.value, set(cuts)
    fitting = [other.start for other in hints if other.end - other.start == size and other.bounds != hint.bounds]
    starts = [*fitting, 0] if size == cuts[-1] else fitting
    holding = [start for start in starts if start <= hint.start and hint.end <= start + size]
    later = sorted(start for start in fitting if hint.end <= start <= hint.end + _FURTHEST_VALUE)
    following = [hint.end] if hint.end + size in bounds else []
    tail = cuts[-1] - size
    to_the_end = [tail] if 0 <= tail <= hint.end + _FURTHEST_VALUE and tail in bounds else []
    exact = [start for start in later if start == hint.end]
    start = next(iter([*exact, *holding, *following, *later, *to_the_end]), None)
    return None if start is None else FieldRange(hint.start, hint.end, Kind.LENGTH, codec, Length(start, start + size))
