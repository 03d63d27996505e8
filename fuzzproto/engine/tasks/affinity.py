"""Gives the choice of processor cores the rate of cases that it goes by."""

from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.stats import StatsBuffer
from fuzzproto.engine.tasks.base import Task
from fuzzproto.process.affinity import CpuAffinity


class AffinityTuner(Task):
    def __init__(self, affinity: CpuAffinity, stats: StatsBuffer, clock: RunClock) -> None:
        self._affinity, self._stats, self._clock = affinity, stats, clock
        self._played, self._since = 0, clock.now()

    def tick(self) -> None:
        played, now = self._stats.played, self._clock.now()
        self._affinity.tune((played - self._played) / (now - self._since))
        self._played, self._since = played, now
