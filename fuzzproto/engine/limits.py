"""Says when a worker is to stop."""

from collections.abc import Sequence
from sys import maxsize

from fuzzproto.engine.clock import RunClock
from fuzzproto.store.records import Ending
from fuzzproto.triage.baseline import BaselineEntry, known_among
from fuzzproto.triage.index import FindingIndex


class Limits:
    def __init__(
        self,
        clock: RunClock,
        index: FindingIndex,
        cases: int | None = None,
        findings: int | None = None,
        baseline: Sequence[BaselineEntry] = (),
        plateau: float | None = None,
    ) -> None:
        """`cases` is how many this worker may still play. Findings in the baseline do not count."""
        self._clock, self._index = clock, index
        self.cases = maxsize if cases is None else cases
        self._findings, self._baseline, self._plateau = findings, baseline, plateau
        self._discoveries, self._last_discovery = 0, clock.now()
        self._is_dismissed = False

    def dismiss(self) -> None:
        """The coordinator has ended the run."""
        self._is_dismissed = True

    def reached(self, played: int, corpus_entries: int) -> Ending | None:
        clock = self._clock
        if clock.is_interrupted():
            return Ending.INTERRUPTED
        if clock.now() >= clock.deadline:
            return Ending.TIME
        if played >= self.cases:
            return Ending.CASES
        if self._findings and self._count_new_findings() >= self._findings:
            return Ending.FINDINGS
        if self._plateau and self._seconds_without_discovery(corpus_entries) > self._plateau:
            return Ending.PLATEAU
        return Ending.EXHAUSTED if self._is_dismissed else None

    def _count_new_findings(self) -> int:
        found = self._index.confirmed
        return len(found) - len(known_among(found, self._baseline)) if self._baseline else len(found)

    def _seconds_without_discovery(self, corpus_entries: int) -> float:
        if (discoveries := corpus_entries + len(self._index.confirmed)) > self._discoveries:
            self._discoveries, self._last_discovery = discoveries, self._clock.now()
        return self._clock.now() - self._last_discovery
