"""What every kind of feedback does."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, cast

from fuzzproto.execute.observation import CoverageSample, Observation


class Trace(NamedTuple):
    """What feedback sees of one case, or of a batch, whose cases share one coverage sample."""

    observations: Sequence[Observation]
    coverage: CoverageSample
    is_pinpoint: bool = False  # its cases each changed one known byte
    has_counts: bool = False  # the counts of edges mean something; several cases, or repeated legs, multiply them


class Feedback(ABC):
    """It finds features in a trace. A feature is new until a case of the corpus has claimed it."""

    reached = 0  # edges or blocks

    @abstractmethod
    def unclaimed(self, trace: Trace) -> set[Hashable]: ...

    @abstractmethod
    def claim(self, features: Iterable[Hashable]) -> None: ...

    def survey(self, trace: Trace) -> set[Hashable]:
        """Like `unclaimed`, and also counts the trace. It is called once for each."""
        return self.unclaimed(trace)

    def distrust(self, features: Iterable[Hashable]) -> None:
        """For those that keep coming and going by themselves."""
        self.claim(features)

    def compare(self, first: Trace, again: Trace) -> None:
        """Learns from two runs of one case what varies by itself."""

    def is_major(self, feature: Hashable) -> bool:
        """Whether it is an edge, block or state not reached before, rather than a known one reached in another way."""
        return True

    def point(self, feature: Hashable) -> int:
        """A number for its edge, block or state, which is the same for each copy of the target."""
        return cast(int, feature)

    def visits(self, feature: Hashable) -> int:
        """How many cases have had it, if that is known."""
        return 0
