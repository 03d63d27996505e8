"""Hands the scheduler's cases to the executor, singly or in batches, and has the oracles judge every one of them."""

from collections import deque
from collections.abc import Iterator, Sequence

from fuzzproto.engine.batch_sizer import BatchSizer
from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.result import Result
from fuzzproto.execute.executor import PLAIN, Execution, Executor, RunOptions
from fuzzproto.oracles.registry import Oracles
from fuzzproto.session.case import Case
from fuzzproto.stages.scheduler import Scheduler
from fuzzproto.triage.backoff import CrashBackoff


class CaseRunner:
    def __init__(
        self,
        scheduler: Scheduler,
        executor: Executor,
        oracles: Oracles,
        backoff: CrashBackoff,
        failures: FailureHandler,
        sizer: BatchSizer,
        options: RunOptions = PLAIN,
    ) -> None:
        self._scheduler, self._executor, self._oracles, self._backoff = scheduler, executor, oracles, backoff
        self._failures, self._sizer, self._options = failures, sizer, options
        self._queue: deque[Case] = deque()  # taken from the scheduler, and not played yet
        self._skipped: list[Case] = []

    @property
    def is_exhausted(self) -> bool:
        return not self._queue and not self._executor.in_flight and self._scheduler.is_exhausted

    def run_next(self, most: int) -> Iterator[Sequence[Result]]:
        """Yields the results of one case at a time, or those of a batch in which nothing has failed.

        Nothing more is played until the caller has dealt with what was yielded.
        """
        size = self._sizer.size(self._failures.count)
        results = self._judged(self._play(size, most))
        self._sizer.count(len(results))
        while self._skipped:
            yield [Result(self._skipped.pop(0))]
        if size == 1 or len(results) <= 1:
            yield from ([result] for result in results)
        elif _is_inconclusive(results):
            yield from self._one_by_one(results)
        else:
            yield results

    def drain(self) -> Iterator[Sequence[Result]]:
        return ([result] for result in self._judged(self._executor.drain()))

    def _play(self, size: int, most: int) -> Sequence[Execution]:
        return self._executor.run_next(lambda: self._supply(size, most), self._options)

    def _supply(self, size: int, most: int) -> list[Case]:
        queue, room = self._queue, min(size, most - self._executor.in_flight)
        if not queue and room > 0:
            cases = self._scheduler.take(room)
            if self._backoff.is_idle and all([len(case.connections) == 1 for case in cases]):  # noqa: C419  # quicker
                return cases
            queue += cases
        batch: list[Case] = []
        while queue and len(batch) < room and len(queue[0].connections) == 1:
            if self._backoff.is_suspicious_of(queue[0]):
                break
            batch.append(queue.popleft())
        if batch or not queue or room <= 0:
            return batch
        case = queue.popleft()  # it has to be played alone, if at all
        if self._backoff.avoids(case):
            self._skipped.append(case)
            return []
        return [case]

    def _judged(self, executions: Sequence[Execution]) -> list[Result]:
        judge = self._oracles.judge
        return [Result(case, seen, judge(case, seen) if seen else None) for case, seen in executions]

    def _one_by_one(self, batch: Sequence[Result]) -> Iterator[Sequence[Result]]:
        """Plays a batch's cases again singly, on a fresh target.

        If no single case fails, the batch as a whole is the suspect, or what came before it.
        """
        failure = next((result.failure for result in batch if result.failure), None)
        cases = [result.case for result in batch]
        suspects = self._failures.suspects_with_batch(batch)
        self._sizer.pause()
        self._failures.restart()
        failures_before = self._failures.count
        for case in cases:
            if self._backoff.avoids(case):
                yield [Result(case)]
            else:
                yield self._judged([(case, self._executor.run(case, self._options))])
        if not failure or self._failures.count != failures_before:
            return
        if failure.provisional:  # harmless cases can add up to a stall, and only single ones show whether it is that
            self._sizer.give_up()
        elif not failure.excess:  # they can add up to a spike too
            self._failures.handle(failure, suspects)


def _is_inconclusive(batch: Sequence[Result]) -> bool:
    """What went wrong with one case may be another's doing."""
    return bool([seen for _, seen, failure in batch if failure or (seen and seen.target.was_overloaded)])
