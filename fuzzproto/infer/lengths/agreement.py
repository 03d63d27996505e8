"""Lets messages vouch for each other's lengths, and contradict them.

If the numbers in one context differ and their values still end alike, they are lengths. If the same bytes are mostly no
length elsewhere, a fit is chance.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fuzzproto.infer.lengths.contexts import CONVINCING, contexts_of, pattern_of
from fuzzproto.infer.lengths.formats import SEARCH_LIMIT, Context, LengthFormat, LengthStyle, TagScores
from fuzzproto.infer.lengths.reading import LengthReading
from fuzzproto.infer.lengths.search import ElementSearch

_FURTHEST_MARK = 12
_LEAST_SHARE = 0.6
_LEAST_TAGS = 5
_MOST_SUPPORT = 11.0
_SEPARATOR = b"\xfe\xfd"


class _Outcome(NamedTuple):
    size: int
    distance: int | None  # from the value's end to the next length or end; None if the search was sure of it


def learn_tags(
    uses: Mapping[LengthFormat, set[bytes]], searches: Sequence[ElementSearch]
) -> dict[LengthStyle, list[TagScores]]:
    """Scores each byte of a tag by how much commoner it is there than elsewhere. `uses` has each format's elements."""
    everywhere = Counter(_joined(searches))
    scores: dict[LengthStyle, list[TagScores]] = {}
    for (style, tag), elements in uses.items():
        if tag and len(elements) >= _LEAST_TAGS:
            columns = [_byte_scores(Counter(element[at] for element in elements), everywhere) for at in range(tag)]
            scores.setdefault(style, []).append(columns)
    return scores


def _byte_scores(here: Counter[int], everywhere: Counter[int]) -> list[float]:
    """Halved, since the bytes of a tag depend on each other. A value that was seen only once may be a mistake."""
    novelty = len(here) / (len(here) + here.total())  # the chance of a value that was not yet seen
    scale, scores = everywhere.total() / here.total(), [0.5 * math.log2(novelty)] * 256
    for value, count in here.items():
        scores[value] = 0.5 * math.log2(novelty + (count - 1) * scale / max(1, everywhere[value]))
    return scores


def learn_contexts(
    searches: Sequence[ElementSearch], others: Sequence[ElementSearch]
) -> dict[LengthStyle, dict[Context, float]]:
    """A score for each context that says something of one side. `others` are the searches of the other side."""
    outcomes: dict[Context, list[_Outcome]] = {}
    for search in searches:
        for reading, outcome in _outcomes(search):
            for context in contexts_of(search.data, search.kind, reading):
                outcomes.setdefault(context, []).append(outcome)
    whole, scores = _joined(searches), dict[LengthStyle, dict[Context, float]]()
    for context, seen in outcomes.items():
        name, at, before, style = context
        if len({size for size, _ in seen}) > 1 or any(distance is None for _, distance in seen):
            chances = whole.count(before) if name == "after" else _count_at_offset(searches, at, before)
            if score := _support(seen, chances, may_contradict=name == "offset" and bool(before)):
                scores.setdefault(style, {})[context] = score
    whole, both = whole + _SEPARATOR + _joined(others), (*searches, *others)
    for pattern, count in Counter(pattern_of(one.data, each) for one in both for each in one.accepted).items():
        _, _, written, style = pattern
        if (chances := whole.count(written)) >= 3 * count:
            scores.setdefault(style, {})[pattern] = -2.0 if chances < 6 * count else -4.0
    return scores


def _joined(searches: Sequence[ElementSearch]) -> bytes:
    return _SEPARATOR.join(search.data[:SEARCH_LIMIT] for search in searches)


def _count_at_offset(searches: Sequence[ElementSearch], at: int, kind: bytes) -> int:
    kinds = ((each.kind or b"") + each.data[: min(at, 1)] for each in searches if len(each.data) > at)
    return sum(each == kind or not kind for each in kinds)


def _outcomes(search: ElementSearch) -> Iterator[tuple[LengthReading, _Outcome]]:
    marks = sorted({len(search.data), *(reading.at for reading in search.accepted)})
    for reading in search.readings:
        if reading.is_accepted and reading.margin > CONVINCING and reading.size:
            yield reading, _Outcome(reading.size, None)
        elif reading.is_open or reading.is_accepted:
            mark = marks[bisect_left(marks, reading.stop)]
            distance = (mark if reading.is_accepted else min(search.limits[reading.at], mark)) - reading.stop
            if distance <= _FURTHEST_MARK:
                yield reading, _Outcome(reading.size, distance)


def _support(outcomes: list[_Outcome], chances: int, may_contradict: bool) -> float:
    """Each size counts once, since any constant fits values of one size."""
    by_distance: dict[int | None, list[int]] = {}
    for size, distance in outcomes:
        by_distance.setdefault(distance, []).append(size)
    sure = by_distance.pop(None, [])
    aligned = max(by_distance.values(), key=len, default=[])
    fitting = sure + aligned if len({*aligned, *(sure if aligned is by_distance.get(0) else ())}) > 1 else sure
    share, sizes = min(1.0, len(fitting) / max(1, chances)), len(set(fitting))
    if share >= _LEAST_SHARE and len(fitting) > 1:
        repeats = min(3.0, 0.5 * (len(fitting) - sizes)) if max(fitting) > 1 else 0.0
        return min(_MOST_SUPPORT, share * ((5.0 if aligned is by_distance.get(0) else 3.0) * (sizes - 1) + repeats))
    return -3.0 if may_contradict and sure and sizes == 1 and share <= 1 / 3 else 0.0
