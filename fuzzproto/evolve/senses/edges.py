"""Edge coverage: which branches a case took, and roughly how often."""

from collections.abc import Hashable, Iterable
from typing import cast

import numpy as np
from numpy.typing import NDArray

from fuzzproto.evolve.senses.base import Sense, Sighting

# A feature is an edge and one of these bits. The low eight stand for ranges of counts.
_TAKEN, _PINPOINTED = 1 << 8, 1 << 9
_ALL_COUNTS = 0xFF
_RANGES = np.array([1 << sum(count >= low for low in (2, 3, 4, 8, 16, 32, 128)) for count in range(256)], np.uint16)
_BITS = {
    (is_alone, is_pinpoint): _RANGES * np.uint16(is_alone) | np.uint16(_TAKEN | _PINPOINTED * is_pinpoint)
    for is_alone in (False, True)  # in a crowd the counts add up
    for is_pinpoint in (False, True)
}
_Feature = tuple[int, int]


class Edges(Sense):
    """An edge is claimed a second time when a pinpoint case takes it, since only that shows which byte leads there."""

    def __init__(self) -> None:
        self._claimed = np.zeros(0, np.uint16)
        self._visits = np.zeros(0, np.int64)

    def survey(self, sighting: Sighting) -> set[Hashable]:
        edges, features = self._look(sighting)
        self._visits[edges] += 1
        if features:
            self.reached = int(np.count_nonzero(self._visits))
        return features

    def unclaimed(self, sighting: Sighting) -> set[Hashable]:
        return self._look(sighting)[1]

    def claim(self, features: Iterable[Hashable]) -> None:
        for edge, bit in cast(Iterable[_Feature], features):
            self._claimed[edge] |= bit

    def distrust(self, features: Iterable[Hashable]) -> None:
        self.claim((edge, bit | _ALL_COUNTS) for edge, bit in cast(Iterable[_Feature], features))

    def is_major(self, feature: Hashable) -> bool:
        return cast(_Feature, feature)[1] >= _TAKEN

    def visits(self, feature: Hashable) -> int:
        return int(self._visits[cast(_Feature, feature)[0]])

    def _look(self, sighting: Sighting) -> tuple[NDArray[np.intp], set[Hashable]]:
        counts = np.frombuffer(sighting.reading.edges, np.uint8)
        if (more := len(counts) - len(self._claimed)) > 0:
            self._claimed, self._visits = np.pad(self._claimed, (0, more)), np.pad(self._visits, (0, more))
        (edges,) = (counts != 0).nonzero()
        bits = _BITS[len(sighting.conversations) == 1, sighting.is_pinpoint].take(counts.take(edges))
        bits &= ~self._claimed.take(edges)
        (new,) = bits.nonzero()
        return edges, {
            (edge, 1 << place)
            for edge, unclaimed in (zip(edges[new].tolist(), bits[new].tolist(), strict=True) if len(new) else ())
            for place in range(unclaimed.bit_length())
            if unclaimed >> place & 1
        }
