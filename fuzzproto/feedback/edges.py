"""Edge coverage: which branches a case took, and roughly how often."""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from fuzzproto.feedback.base import Feedback, Trace

# A feature is an edge and one of these bits. The low eight stand for ranges of counts.
_TAKEN, _PINPOINTED = 1 << 8, 1 << 9
_ALL_COUNTS, _ALL = 0xFF, 0xFFFF
_RECENT = 12
_RANGES = np.array([1 << sum(count >= low for low in (2, 3, 4, 8, 16, 32, 128)) for count in range(256)], np.uint16)
_BITS = {
    (has_counts, is_pinpoint): (_RANGES if has_counts else np.zeros_like(_RANGES))
    | np.uint16(_TAKEN | _PINPOINTED if is_pinpoint else _TAKEN)
    for has_counts in (False, True)
    for is_pinpoint in (False, True)
}
_Feature = tuple[int, int]


@dataclass(slots=True)
class _KnownMap:
    """A map that had nothing new. Cases in a row often leave the same, and comparing is far quicker than looking."""

    edges: NDArray[np.intp]
    cases: int = 1


class EdgeFeedback(Feedback):
    """An edge is claimed a second time when a pinpoint case takes it, since only that shows which byte leads there."""

    def __init__(self) -> None:
        self._open = np.zeros(0, np.uint16)  # the bits that have not been claimed
        self._visits = np.zeros(0, np.int64)
        self._recent: deque[tuple[tuple[bool, bool, bytes], _KnownMap]] = deque()

    def survey(self, trace: Trace) -> set[Hashable]:
        seen = trace.has_counts, trace.is_pinpoint, trace.coverage.edges
        for known, known_map in self._recent:
            if known == seen:
                known_map.cases += 1
                return set()
        edges, features = self._look(trace)
        if features:
            self._visits[edges] += 1
            self.reached = int(np.count_nonzero(self._visits))
        else:
            self._recent.appendleft((seen, _KnownMap(edges)))
            if len(self._recent) > _RECENT:
                _, oldest = self._recent.pop()
                self._visits[oldest.edges] += oldest.cases
        return features

    def unclaimed(self, trace: Trace) -> set[Hashable]:
        return self._look(trace)[1]

    def claim(self, features: Iterable[Hashable]) -> None:
        for edge, bit in cast(Iterable[_Feature], features):
            self._open[edge] &= _ALL ^ bit

    def distrust(self, features: Iterable[Hashable]) -> None:
        self.claim((edge, bit | _ALL_COUNTS) for edge, bit in cast(Iterable[_Feature], features))

    def is_major(self, feature: Hashable) -> bool:
        _, bit = cast(_Feature, feature)
        return bit >= _TAKEN

    def point(self, feature: Hashable) -> int:
        edge, _ = cast(_Feature, feature)
        return edge

    def visits(self, feature: Hashable) -> int:
        return int(self._visits[self.point(feature)])

    def _look(self, trace: Trace) -> tuple[NDArray[np.intp], set[Hashable]]:
        counts = np.frombuffer(trace.coverage.edges, np.uint8)
        if (more := len(counts) - len(self._open)) > 0:
            self._open = np.pad(self._open, (0, more), constant_values=_ALL)
            self._visits = np.pad(self._visits, (0, more))
        (edges,) = (counts != 0).nonzero()
        bits = _BITS[trace.has_counts, trace.is_pinpoint].take(counts.take(edges))
        bits &= self._open.take(edges)
        (new,) = bits.nonzero()
        return edges, {
            (edge, 1 << shift)
            for edge, unclaimed in (zip(edges[new].tolist(), bits[new].tolist(), strict=True) if len(new) else ())
            for shift in range(unclaimed.bit_length())
            if unclaimed >> shift & 1
        }
