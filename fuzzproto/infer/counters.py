"""Finds numbers that count the legs of one side."""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

from fuzzproto.infer.draft import Draft
from fuzzproto.infer.text_lengths import label_before
from fuzzproto.infer.tree import Field
from fuzzproto.infer.words import text_end
from fuzzproto.session.model import CounterRule, Kind
from fuzzproto.session.numbers import DECIMAL, U8, Codec

_DIGITS = re.compile(rb"[0-9]{1,9}")
_TEXT_SEARCHED = 1024
_BYTES_SEARCHED = 24


def claim_counters(drafts: Sequence[Draft], contents: Sequence[int], order: str | None) -> None:
    """A counter has the same place in at least three legs, and rises evenly. `contents` is where each header ends."""
    if len(drafts) < 3:
        return
    places: dict[Hashable, list[tuple[Draft, Field, int]]] = {}
    for draft, start in zip(drafts, contents, strict=True):
        for key, (field, value) in dict(_numbers(draft.data, start, order)).items():
            places.setdefault(key, []).append((draft, field, value))
    for seen in places.values():
        steps = {after[2] - before[2] for before, after in pairwise(seen)}
        is_common = len(seen) >= max(3, len(drafts) * 3 // 4)
        if is_common and steps in ({1}, {2}) and all(draft.is_free(*field[:2]) for draft, field, _ in seen):
            for draft, field, _ in seen:
                draft.claim(field._replace(rule=CounterRule(min(steps))))


def _numbers(data: bytes, contents: int, order: str | None) -> Iterator[tuple[Hashable, tuple[Field, int]]]:
    """Text goes by its label and binary by its offset, the widest reading first."""
    stop = text_end(data, contents, min(len(data), contents + _TEXT_SEARCHED))
    if stop - contents >= max(1, min(len(data) - contents, 8)):
        for digits in reversed(list(_DIGITS.finditer(data, contents, stop))):
            field = Field(*digits.span(), Kind.COUNTER, DECIMAL.matching(digits[0], int(digits[0])))
            yield label_before(data, digits.start()), (field, int(digits[0]))
    if stop == len(data) and not contents:
        return
    for codec in (*(Codec("le" if order == "le" else "be", width) for width in (4, 2)), U8):
        for at in range(min(contents + _BYTES_SEARCHED, len(data) - codec.width + 1)):
            value, after = codec.decode(data, at) or (0, 0)
            place = (at, False) if at < contents else (at - contents, True)
            if value < (1 << 8 if codec.width == 2 and place[0] % 2 else 1 << 16) and not contents <= at < stop - 3:
                yield (place, codec), (Field(at, after, Kind.COUNTER, codec), value)
