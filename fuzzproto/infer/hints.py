"""Lays a dissector's fields over a message. Inference still runs inside the fields that it leaves whole."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from fuzzproto.infer.contents import Reader
from fuzzproto.infer.tree import Field
from fuzzproto.infer.words import is_text_message
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.numbers import DECIMAL, U8, Codec

_NAMED_AS_LENGTH = re.compile(r"(len|length|size|bytes?_?(cnt|count))(_\w+)?$")
_NAMED_AS_LIMIT = re.compile(r"max|limit|window|bits|prefix|mask|udp_payload|key_length|attr")
_FURTHEST_VALUE = 32  # bytes between a length and the field that it measures


class Hint(NamedTuple):
    start: int
    end: int
    name: str
    value: int | None


def hinted_lengths(data: bytes, hints: Sequence[Hint]) -> list[Field]:
    cuts = _cuts(data, hints)
    numbers = _numbers(data, hints, cuts) if not is_text_message(data) else ()
    return [length for hint, codec in numbers if (length := _length(hint, codec, hints, cuts))]


def apply_hints(reader: Reader, hints: Sequence[Hint]) -> bool:
    """Returns False for text, which is only given names: a dissector's lines are too coarse to fuzz."""
    draft, data = reader.draft, reader.draft.data
    for hint in sorted(hints, key=lambda hint: hint.start - hint.end):
        draft.name(hint.start, hint.end, hint.name)
    if is_text_message(data):
        return False
    cuts = _cuts(data, hints)
    for hint, codec in _numbers(data, hints, cuts):
        if hint.end - hint.start <= 4:
            draft.claim(Field(hint.start, hint.end, Kind.NUMBER, codec))
    for hint in hints:
        draft.group(hint.start, hint.end)
    for start, end in pairwise(cuts):
        draft.cut(start)
        if draft.is_free(start, end):
            reader.read_field(start, end)
    return True


def _cuts(data: bytes, hints: Sequence[Hint]) -> list[int]:
    return sorted({0, len(data), *(at for hint in hints for at in hint[:2])})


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


def _length(hint: Hint, codec: Codec, hints: Sequence[Hint], cuts: list[int]) -> Field | None:
    """A dissector says that a field is a length, but not of what. Its other fields' boundaries tell."""
    leaf_name = hint.name.rpartition(".")[2].lower()
    if hint.value is None or not _NAMED_AS_LENGTH.search(leaf_name) or _NAMED_AS_LIMIT.search(leaf_name):
        return None
    size, bounds = hint.value, set(cuts)
    fitting = [other.start for other in hints if other.end - other.start == size and other[:2] != hint[:2]]
    holding = [
        start for start in (*fitting, *[0] * (size == cuts[-1])) if start <= hint.start and hint.end <= start + size
    ]
    later = sorted(start for start in fitting if hint.end <= start <= hint.end + _FURTHEST_VALUE)
    following = [hint.end] * (hint.end + size in bounds)
    to_the_end = [cuts[-1] - size] * (0 <= cuts[-1] - size <= hint.end + _FURTHEST_VALUE and cuts[-1] - size in bounds)
    exact = [start for start in later if start == hint.end]
    start = next(iter([*exact, *holding, *following, *later, *to_the_end]), None)
    return None if start is None else Field(hint.start, hint.end, Kind.LENGTH, codec, Length(start, start + size))
