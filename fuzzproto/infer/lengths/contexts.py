"""Scores a reading by what other messages have shown of its context: its offset, or the bytes before it."""

from collections.abc import Sequence
from operator import getitem

from fuzzproto.infer.lengths.formats import Context, EncodingProfile
from fuzzproto.infer.lengths.reading import LengthReading

CONVINCING = 3.0
_FURTHEST_OFFSET = 64
_MOST_FOR_TAG = 7.0


def contexts_of(data: bytes, kind: bytes | None, reading: LengthReading) -> list[Context]:
    at, style, found = reading.at, reading.style, []
    if kind is not None and at < _FURTHEST_OFFSET:
        found += [("offset", at, b"", style), ("offset", at, kind + data[: min(at, 1)], style)]
    for size in (2, 4):
        if at >= size and any(before := data[at - size : at]):
            found.append(("after", 0, before, style))
    return found


def pattern_of(data: bytes, reading: LengthReading) -> Context:
    """The length's own bytes, with those before them."""
    return "pattern", 0, data[max(0, reading.at - 2) : reading.after], reading.style


def score_contexts(
    encoding: EncodingProfile, data: bytes, kind: bytes | None, readings: Sequence[LengthReading]
) -> None:
    support: dict[tuple[int, int], float] = {}  # by value, since a context says nothing of a length's width
    for reading in readings:
        at = reading.at
        if tags := encoding.tag_scores.get(reading.style):
            sums = ((len(tag), sum(map(getitem, tag, data[at - len(tag) : at]))) for tag in tags if at >= len(tag))
            reading.tag_scores = {size: max(-_MOST_FOR_TAG / 2, min(_MOST_FOR_TAG, score)) for size, score in sums}
        if scores := encoding.context_scores.get(reading.style):
            found = [scores[context] for context in contexts_of(data, kind, reading) if context in scores]
            if found and (best := max(found)) > 0:
                support[reading.after, reading.end] = max(best, support.get((reading.after, reading.end), 0.0))
            else:
                reading.doubt -= min((*found, scores.get(pattern_of(data, reading), 0.0)))
    for reading in readings if support else ():
        if score := support.get((reading.after, reading.end), 0.0):
            reading.score += score
            reading.is_vouched = score >= CONVINCING
