"""Restarts a server that has grown slow, as one does that keeps sessions or messages from every case."""

from collections.abc import Callable

from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.stats import StatsBuffer
from fuzzproto.engine.tasks.base import Task
from fuzzproto.execute.executor import Executor

_SLOWER = 2.0  # times the processor time that a case cost it when it was fresh
_LEAST_WASTE = 0.5  # seconds; the last cases have to be checked before a restart, which takes a while too


class SlowdownDetector:
    def __init__(self, stretch: int, spent: Callable[[], float]) -> None:
        """Compares each `stretch` of cases with the first. `spent` is the processor time since the server's start."""
        self._stretch, self._spent = stretch, spent
        self.start_over(0)

    def start_over(self, played: int) -> None:
        self._since, self._spent_before = played, self._spent()
        self._fresh_cost: float | None = None
        self._wasted = 0.0

    def is_worth_a_restart(self, played: int, restart_seconds: float) -> bool:
        if (cases := played - self._since) < self._stretch:
            return False
        if (spent := self._spent()) < self._spent_before:  # it has been started anew for another reason
            self.start_over(played)
            return False
        cost = (spent - self._spent_before) / cases
        self._since, self._spent_before = played, spent
        if self._fresh_cost is None:
            self._fresh_cost = cost
        self._wasted += max(0.0, cost - self._fresh_cost) * cases
        return cost > _SLOWER * self._fresh_cost and self._wasted > _LEAST_WASTE + restart_seconds


class SlowdownRestarter(Task):
    def __init__(
        self, spent: Callable[[], float], executor: Executor, failures: FailureHandler, stats: StatsBuffer
    ) -> None:
        self._detector = SlowdownDetector(executor.history_size, spent)
        self._executor, self._failures, self._stats = executor, failures, stats
        self._restarts = 0

    def tick(self) -> None:
        if self._detector.is_worth_a_restart(self._stats.played, self._executor.restart_seconds):
            self._failures.check_target()
            self._failures.restart()
        if self._failures.restarts != self._restarts:
            self._restarts = self._failures.restarts
            self._detector.start_over(self._stats.played)
