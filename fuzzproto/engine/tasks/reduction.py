"""Reduces findings while the run goes on, within a share of its time. At its end, it finishes what is left."""

from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.tasks.base import Task
from fuzzproto.engine.triage_budget import TriageBudget
from fuzzproto.triage.index import FindingIndex
from fuzzproto.triage.triage import Triage

_SHARE = 0.1  # of the time so far
_KEPT_FOR_CONFIRMING = 0.4  # of the triage budget
_REDUCTION, _COSTLY_REDUCTION = 1.0, 10.0  # seconds that one may well take


class ReductionTask(Task):
    def __init__(
        self, triage: Triage, index: FindingIndex, failures: FailureHandler, budget: TriageBudget, clock: RunClock
    ) -> None:
        self._triage, self._index, self._failures, self._budget, self._clock = triage, index, failures, budget, clock
        self._spent = 0.0

    def tick(self) -> None:
        triage, budget, now = self._triage, self._budget, self._clock.now()
        if not triage.unreduced or budget.left < _KEPT_FOR_CONFIRMING * budget.total:
            return
        allowance = _SHARE * (now - self._clock.started) - self._spent
        if allowance > (_COSTLY_REDUCTION if triage.has_only_costly_left else _REDUCTION):
            self._failures.check_target()
            if triage.unreduced:
                with budget.spending():
                    triage.reduce_next()
            self._failures.restart()
            self._spent += self._clock.now() - now

    def finish(self) -> None:
        triage, out_of_time = self._triage, self._budget.out_of_time
        if self._budget.has_cut_short:
            self._index.flush()
            for finding in self._index.unconfirmed:
                if not out_of_time():
                    triage.retry(finding)
            cut_short = (each.id for each in self._index.confirmed if not each.reduced)
            triage.unreduced += [number for number in cut_short if number not in triage.unreduced]
        self._budget.start_last_reductions()
        while triage.unreduced and not out_of_time():
            triage.reduce_next()
