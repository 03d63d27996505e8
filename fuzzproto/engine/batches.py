"""Collects what the loop has played, and sends it on a few times a second."""

import time
from collections import Counter
from collections.abc import Callable

from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.case import Case
from fuzzproto.store.case_codec import pack_cases
from fuzzproto.store.records import Batch, Heard, Learned, StatsKey

_SECONDS = 0.25


class Batches:
    def __init__(self, send: Callable[[Batch], None], first: int, planned: int) -> None:
        self._send = send
        self.next_case, self._planned = first, planned
        self._begin()

    def add(
        self, case: Case, began: float, outcome: Outcome | None, transcript: Transcript | None = None, client: str = ""
    ) -> None:
        """With no outcome, the case was skipped."""
        if outcome:
            self._cells.append((case.session, case.leg, case.heuristic, outcome))
            if case.rules:
                self._rules.update(case.rules)
        if transcript:
            self._transcripts[self.next_case] = Heard(client, transcript.packets)
        if case.planned is not None:
            self._planned = case.planned + 1
            self._from_plan += 1
        self._cases.append(case)
        self._outcomes.append(outcome)
        self._times.append(began)
        self.next_case += 1

    def flush(self, seconds: float, learned: Learned) -> float:
        """Returns the cases per second since the last time."""
        rate = len(self._cells) / (time.monotonic() - self.due + _SECONDS)
        tallies = Counter({StatsKey(*cell): cases for cell, cases in Counter(self._cells).items()})
        first = self.next_case - len(self._outcomes)
        counts = (first, self._outcomes, self._times, tallies, seconds, self._transcripts, self._rules)
        self._send(Batch(*counts, pack_cases(self._cases), self._planned, learned, self._from_plan))
        self._begin()
        return rate

    def _begin(self) -> None:
        self.due = time.monotonic() + _SECONDS
        self._from_plan = 0
        self._cases: list[Case] = []
        self._cells: list[tuple[int, int, str, Outcome]] = []
        self._outcomes: list[Outcome | None] = []
        self._rules: Counter[str] = Counter()
        self._times: list[float] = []
        self._transcripts: dict[int, Heard] = {}
