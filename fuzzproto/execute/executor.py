"""What the loop and triage need of either role: run a case, and say whether the target has survived it unharmed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fuzzproto.execute.calibration import Calibration
from fuzzproto.execute.complaints import complaints
from fuzzproto.execute.failure import Failure, FailureKind
from fuzzproto.execute.rig import Rig
from fuzzproto.process.target import Stack
from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.session.case import Case

OUTCOMES = {FailureKind.CRASH: Outcome.CRASHED, FailureKind.HANG: Outcome.HUNG}


class Result(NamedTuple):
    outcome: Outcome
    failure: Failure | None = None
    exchanges: Sequence[Exchange] = ()  # on its first connection; for a client, on all of them


class Executor(ABC):
    memory = 4096  # how many cases back the cause of a failure may lie

    def __init__(self, harness: Rig, calibration: Calibration, out_of_time: Callable[[], bool]) -> None:
        self.harness, self.known, self.out_of_time = harness, calibration, out_of_time
        self.hanging_legs: set[int] = set()  # a stall at one of these is likely a known hang, and is not waited out
        self.restart_seconds = 0.0

    @property
    def probe(self) -> Case:
        """What a health check plays."""
        session, moves = self.known.probe
        return Case((moves,), session, self.harness.recording.clean[session][0].leg, "health-check")

    @abstractmethod
    def run(self, case: Case, brief: bool | None = None) -> Result:
        """`brief` says whether to stop waiting for a hang early. By default it does where one is known."""

    def run_lent(self, case: Case, variables: dict[str, str], patience: float) -> None:
        """Plays a case, unjudged, against a fresh target that another process is to trace and slow down."""
        raise NotImplementedError

    @abstractmethod
    def recover(self, hold: bool = False) -> None:
        """Makes sure that the next case meets a healthy target, and a fresh one if we can restart it."""

    def aftermath(self, wait: float) -> Failure | None:
        """What shows by itself within the wait, with no more traffic."""
        return None

    def last_check(self, brief: bool = False) -> Failure | None:
        """For when no next case would show that the last one did harm."""
        return None

    def can_see(self, failure: FailureKind) -> bool:
        return True

    def lacks(self, kind: FailureKind, what: str) -> str:
        """What the user has to give, or such a failure would pass unseen."""
        return ""

    def stack(self) -> Stack:
        """Of the failure just seen, if the target was recovered with `hold`."""
        return self.harness.process.stack() if self.harness.process else ()

    def _reported(self, crash: Failure, any_report: bool = True) -> Failure:
        """A sanitizer's report or a traceback says more than the way in which the target then ended."""
        self.harness.journal.complaint()  # waits for the end of a report that has begun
        report = next(complaints(self.harness.journal.tail()), None)
        if report and (report.is_fatal or any_report):
            return Failure(FailureKind.CRASH, report.what, stack=report.stack)
        return crash

    def _complaint(self) -> Failure | None:
        complaint = self.harness.journal.complaint()
        if complaint is None:
            return None
        kind = FailureKind.CRASH if complaint.is_fatal else FailureKind.ERROR
        return Failure(kind, complaint.what, stack=complaint.stack, self_evident=not complaint.stack)

    def _with_output(self, failure: Failure) -> Failure:
        output = self.harness.journal.tail()
        self.harness.journal.skip()
        return failure._replace(output=output + failure.output)
