"""Finds sequence numbers: fields that rise by a fixed step from one leg of a side to the next."""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.text_lengths import label_before
from fuzzproto.infer.text_tokens import text_end
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.model import CounterRule, Kind
from fuzzproto.session.numbers import DECIMAL, U8, Codec

_DIGITS = re.compile(rb"[0-9]{1,9}")
_TEXT_SEARCHED = 1024
_BYTES_SEARCHED = 24


class _CounterCandidate(NamedTuple):
    field_map: FieldMap
    field: FieldRange
    value: int


def claim_counters(field_maps: Sequence[FieldMap], contents: Sequence[int], order: str | None) -> None:
    """Claims each number that has the same position in at least three legs, and rises evenly.

    `contents` holds the offset at which each leg's header ends.
    """
    if len(field_maps) < 3:
        return
    by_position: dict[Hashable, list[_CounterCandidate]] = {}
    for field_map, start in zip(field_maps, contents, strict=True):
        for key, (field, value) in dict(_numbers(field_map.data, start, order)).items():
            by_position.setdefault(key, []).append(_CounterCandidate(field_map, field, value))
    for seen in by_position.values():
        steps = {after.value - before.value for before, after in pairwise(seen)}
        is_common = len(seen) >= max(3, len(field_maps) * 3 // 4)
        if is_common and steps in ({1}, {2}) and all(each.field_map.is_free(*each.field.bounds) for each in seen):
            for each in seen:
                each.field_map.claim(each.field._replace(rule=CounterRule(min(steps))))


def _numbers(data: bytes, contents: int, order: str | None) -> Iterator[tuple[Hashable, tuple[FieldRange, int]]]:
    """Yields each number under a key for its position: its label in text, or its offset in binary, widest first."""
    stop = text_end(data, contents, min(len(data), contents + _TEXT_SEARCHED))
    if stop - contents >= max(1, min(len(data) - contents, 8)):
        for digits in reversed(list(_DIGITS.finditer(data, contents, stop))):
            field = FieldRange(*digits.span(), Kind.COUNTER, DECIMAL.matching(digits[0], int(digits[0])))
            yield label_before(data, digits.start()), (field, int(digits[0]))
    if stop == len(data) and not contents:
        return
    for codec in (*(Codec("le" if order == "le" else "be", width) for width in (4, 2)), U8):
        for at in range(min(contents + _BYTES_SEARCHED, len(data) - codec.width + 1)):
            value, after = codec.decode(data, at) or (0, 0)
            offset = at if at < contents else at - contents
            if value < (1 << 8 if codec.width == 2 and offset % 2 else 1 << 16) and not contents <= at < stop - 3:
                yield (offset, at >= contents, codec), (FieldRange(at, after, Kind.COUNTER, codec), value)
