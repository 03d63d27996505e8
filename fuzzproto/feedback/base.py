"""What every kind of feedback does."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, cast

from fuzzproto.execute.instruments import Reading
from fuzzproto.replay.player import Exchange


class Sighting(NamedTuple):
    """All that was seen of one case, or of a crowd of them."""

    conversations: Sequence[Sequence[Exchange]]
    reading: Reading
    is_pinpoint: bool = False  # its cases each changed one known byte
    has_counts: bool = False  # several cases, or repeated legs, only multiply them


class Sense:
    reached = 0  # edges or blocks

    def survey(self, sighting: Sighting) -> set[Hashable]:
        """Counts it, and returns the features that have not been claimed."""
        return self.unclaimed(sighting)

    def unclaimed(self, sighting: Sighting) -> set[Hashable]:
        raise NotImplementedError

    def claim(self, features: Iterable[Hashable]) -> None:
        raise NotImplementedError

    def distrust(self, features: Iterable[Hashable]) -> None:
        """For those that keep coming and going by themselves."""
        self.claim(features)

    def compare(self, first: Sighting, again: Sighting) -> None:
        """Learns from two playings of one case what varies by itself."""

    def is_major(self, feature: Hashable) -> bool:
        """Whether it is a place not reached before, rather than a known one reached in another way."""
        return True

    def place(self, feature: Hashable) -> int:
        """A number for the edge, block or state, which is the same for each copy of the target."""
        return cast(int, feature)

    def visits(self, feature: Hashable) -> int:
        """How many cases have had it, if that is known."""
        return 0
