"""Block coverage: which breakpoints a case hit. They are set again until a kept case has claimed them."""

from collections.abc import Hashable, Iterable
from typing import cast

from fuzzproto.feedback.base import Sense, Sighting


class Blocks(Sense):
    def __init__(self, lifted: set[int]) -> None:
        self._lifted = lifted
        self._reached: set[int] = set()

    def survey(self, sighting: Sighting) -> set[Hashable]:
        self._reached.update(sighting.reading.blocks)
        self.reached = len(self._reached)
        return self.unclaimed(sighting)

    def unclaimed(self, sighting: Sighting) -> set[Hashable]:
        return {block for block in sighting.reading.blocks if block not in self._lifted}

    def claim(self, features: Iterable[Hashable]) -> None:
        self._lifted.update(cast(Iterable[int], features))
