"""Keeps confirming and reducing from eating a run's time. What is cut short is taken up again at the run's end."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from fuzzproto.engine.clock import RunClock

_SHARE = 0.25  # of --time
_LEAST_AFTERWARDS = 5.0  # seconds, so that a short run still reduces its findings


class TriageBudget:
    def __init__(self, clock: RunClock, run_seconds: float | None = None) -> None:
        self._clock, self._until = clock, math.inf
        self.total = self.left = _SHARE * run_seconds if run_seconds else math.inf
        self.has_cut_short = False
        self._run_seconds, self._end = run_seconds, math.inf

    @contextmanager
    def spending(self) -> Iterator[None]:
        """One failure gets half of what is left, so that there is always something for the next."""
        started = self._clock.now()
        self._until = started + self.left / 2
        try:
            yield
        finally:
            self.left, self._until = self.left - (self._clock.now() - started), math.inf

    def start_last_reductions(self) -> None:
        """Past the run's time, they get what is left. A run that has ended early has time to spare."""
        if self._run_seconds:
            self._end = self._clock.started + self._run_seconds + max(self.left, _LEAST_AFTERWARDS)

    def out_of_time(self) -> bool:
        if self._until < self._clock.now() < self._clock.deadline:
            self.has_cut_short = True
            return True
        return self._clock.now() > self._end or self._clock.out_of_time()
