"""Plays the cases that the oracles ask for: first those from which they learn, and then their probes.

None of them joins the corpus. Other stages would spread a marker over messages that rightly store it.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from fuzzproto.execute.observation import Steps
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.registry import Oracles
from fuzzproto.session.case import Case
from fuzzproto.stages.base import SequentialStage, Stage, StageContext

_MOST_PROBES = 5000  # of one oracle


class ProbeStage(Stage):
    """The oracles take turns."""

    keeps_share = needs_whole_cases = True
    feeds_corpus = False

    def __init__(self) -> None:
        self._sources: deque[tuple[Iterator[Sequence[Case]], bool]] = deque()

    def add(self, probes: Iterator[Sequence[Case]], in_batches: bool) -> None:
        self._sources.append((probes, in_batches))

    def next_cases(self, most: int) -> list[Case]:
        while self._sources:
            probes, in_batches = self._sources[0]
            if cases := [case for row in islice(probes, most if in_batches else 1) for case in row]:
                self._sources.rotate()
                self.plays_singly = not in_batches
                return cases
            self._sources.popleft()
        return []


class LearningStage(SequentialStage):
    keeps_share = True
    feeds_corpus = False

    def __init__(
        self, index: MutationIndex, oracles: Oracles, probes: ProbeStage, on_probing: Callable[[], None]
    ) -> None:
        self._index, self._oracles, self._probes, self._on_probing = index, oracles, probes, on_probing
        self._waiting = list(oracles)

    def next_work(self) -> Steps[None] | None:
        return self._learn(self._waiting.pop(0)) if self._waiting else None

    def _learn(self, oracle: Oracle) -> Steps[None]:
        yield from oracle.learn(self._index)
        if oracle.is_ready:
            self._probes.add(self._probes_of(oracle), oracle.batches_probes)

    def _probes_of(self, oracle: Oracle) -> Iterator[Sequence[Case]]:
        self._oracles.probing.add(oracle.name)
        self._on_probing()
        yield from islice(oracle.probes(self._index), _MOST_PROBES)


def oracle_stages(context: StageContext, oracles: Oracles, on_probing: Callable[[], None]) -> list[Stage]:
    """Without feedback, a run plays its plan and nothing else."""
    probes = ProbeStage()
    return [LearningStage(context.index, oracles, probes, on_probing), probes] if context.is_guided else []
