"""Reads what the coordinator has sent."""

from collections.abc import Callable

from fuzzproto.engine.limits import Limits
from fuzzproto.engine.messages import Lease, NoMoreWork, SharedCases, SharedFinding
from fuzzproto.engine.tasks.base import Task
from fuzzproto.engine.tasks.solver import SolverClient
from fuzzproto.stages.registry import RunStages
from fuzzproto.triage.index import FindingIndex

_IDLE_WAIT = 0.1


class MailReader(Task):
    def __init__(
        self,
        receive: Callable[[float], object | None],
        stages: RunStages,
        index: FindingIndex,
        limits: Limits,
        solver: SolverClient | None,
    ) -> None:
        self._receive, self._stages, self._index, self._limits, self._solver = receive, stages, index, limits, solver

    def tick(self) -> None:
        self._read(0)

    def wait(self) -> None:
        """For a worker that has nothing to play."""
        self._read(_IDLE_WAIT)

    def _read(self, wait: float) -> None:
        while (mail := self._receive(wait)) is not None:
            wait = 0
            match mail:
                case SharedCases(cases):
                    if self._stages.shared:
                        self._stages.shared.take(cases)
                    if self._solver:
                        self._solver.offer(cases)
                case SharedFinding(finding):
                    self._index.adopt(finding)
                case Lease(strategy, numbers):
                    self._stages.plan.lease(strategy, numbers)
                case NoMoreWork():
                    self._limits.dismiss()
