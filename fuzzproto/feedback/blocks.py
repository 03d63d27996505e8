"""Block coverage: which breakpoints a case hit. They are set again until a kept case has claimed them."""

from collections.abc import Callable, Hashable, Iterable
from typing import cast

from fuzzproto.feedback.base import Feedback, Trace


class BlockFeedback(Feedback):
    def __init__(self, on_claim: Callable[[Iterable[int]], None]) -> None:
        """`on_claim` is told of the blocks that need no breakpoint any more."""
        self._on_claim = on_claim
        self._claimed: set[int] = set()
        self._reached: set[int] = set()

    def survey(self, trace: Trace) -> set[Hashable]:
        self._reached.update(trace.coverage.blocks)
        self.reached = len(self._reached)
        return self.unclaimed(trace)

    def unclaimed(self, trace: Trace) -> set[Hashable]:
        return {block for block in trace.coverage.blocks if block not in self._claimed}

    def claim(self, features: Iterable[Hashable]) -> None:
        blocks = set(cast(Iterable[int], features))
        self._claimed |= blocks
        self._on_claim(blocks)
