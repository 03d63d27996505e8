"""The one loop: take cases from the stages, play and judge them, and tell everyone the results."""

from collections.abc import Callable, Sequence

from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.limits import Limits
from fuzzproto.engine.result import Result
from fuzzproto.engine.runner import CaseRunner
from fuzzproto.engine.stats import StatsBuffer
from fuzzproto.engine.tasks.base import Task
from fuzzproto.stages.scheduler import Scheduler
from fuzzproto.store.records import Ending

TICK = 0.25  # seconds between two turns of the tasks


class FuzzLoop:
    def __init__(
        self,
        scheduler: Scheduler,
        runner: CaseRunner,
        failures: FailureHandler,
        stats: StatsBuffer,
        limits: Limits,
        clock: RunClock,
        tasks: Sequence[Task] = (),
        wait_for_work: Callable[[], None] | None = None,
    ) -> None:
        """Without `wait_for_work`, the run ends when the stages have no more cases."""
        self._scheduler, self._runner, self._failures, self._stats = scheduler, runner, failures, stats
        self._limits, self._clock, self._tasks, self._wait_for_work = limits, clock, tasks, wait_for_work

    def run(self) -> Ending:
        ending = self._fuzz()
        for results in self._runner.drain():
            self._take(results)
        self._scheduler.finish()
        self._failures.check_target()
        self._clock.stop()
        for task in self._tasks:
            task.finish()
        return ending

    def _fuzz(self) -> Ending:
        next_tick = self._clock.now() + TICK
        while not (ending := self._limits.reached(self._stats.played, self._scheduler.entries_added)):
            if not self._runner.is_exhausted:
                for results in self._runner.run_next(self._limits.cases - self._stats.played):
                    self._take(results)
            elif self._wait_for_work:
                self._wait_for_work()
            else:
                return Ending.EXHAUSTED
            if self._clock.now() >= next_tick:
                for task in self._tasks:
                    task.tick()
                next_tick = self._clock.now() + TICK
        return ending

    def _take(self, results: Sequence[Result]) -> None:
        """For one case, for several in a row, or for a batch in which nothing has failed."""
        first_number = self._stats.next_case
        try:
            self._failures.take(first_number, results)
        finally:  # only now, so that after a kill the run resumes with the very case that failed
            self._stats.add(results)
        survived = [observation for _, observation, failure in results if observation and not failure]
        self._scheduler.observe([result.case for result in results], survived)
        for task in self._tasks:
            task.on_results(first_number, results)
