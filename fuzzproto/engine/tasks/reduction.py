"""Reduces findings while the run goes on, within a share of its time. The rest is reduced at its end."""

from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.tasks.base import Task
from fuzzproto.triage.triage import Triage

_SHARE = 0.1  # of the time so far
_REDUCTION, _COSTLY_REDUCTION = 1.0, 10.0  # seconds that one may well take


class ReductionBudget(Task):
    def __init__(self, triage: Triage, failures: FailureHandler, clock: RunClock) -> None:
        self._triage, self._failures, self._clock = triage, failures, clock
        self._spent = 0.0

    def tick(self) -> None:
        triage, now = self._triage, self._clock.now()
        allowance = _SHARE * (now - self._clock.started) - self._spent
        if triage.unreduced and allowance > (_COSTLY_REDUCTION if triage.has_only_costly_left else _REDUCTION):
            self._failures.check_target()
            if triage.unreduced:
                triage.reduce_next()
            self._failures.restart()
            self._spent += self._clock.now() - now

    def finish(self) -> None:
        while self._triage.unreduced and not self._clock.out_of_time():
            self._triage.reduce_next()
