"""Runs the client once for each case, and judges how it ends."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from fuzzproto.execute.calibration import Calibration
from fuzzproto.execute.clients.errand import Errand, Patience
from fuzzproto.execute.clients.stand import Stand
from fuzzproto.execute.complaints import MARKERS, is_uncaught
from fuzzproto.execute.executor import OUTCOMES, Executor, Result
from fuzzproto.execute.failure import Failure, FailureKind
from fuzzproto.execute.strain import Strain
from fuzzproto.process.locations import FAULTS
from fuzzproto.process.target import ExitStatus
from fuzzproto.replay.player import GREETING, Exchange, Outcome
from fuzzproto.session.case import Case

_LAST_WAIT = 0.01  # a wrapper such as `timeout` looks idle while its child's death is on the way to it


@dataclass(frozen=True, slots=True)
class ClientCalibration(Calibration):
    """Its `timing` holds the patience with a client that rests, and with one that works."""

    good_exit: int = 0
    is_tentative: bool = False  # it is not known yet whether the client exits

    @property
    def with_client(self) -> Patience:
        return Patience(self.patience, self.timing.reply, self.timing.stall, outstay=self.one_shot or self.is_tentative)


class ClientRunner(Executor):
    memory = 16  # each case meets a new process, so only its files remember
    harness: Stand
    known: ClientCalibration

    def __init__(self, stand: Stand, calibration: ClientCalibration, out_of_time: Callable[[], bool]) -> None:
        super().__init__(stand, calibration, out_of_time)
        assert stand.client
        self._client, self._strain = stand.client, Strain(stand, calibration, out_of_time)
        self.lacked = ""  # the evidence that the last case went without

    def run(self, case: Case, brief: bool | None = None) -> Result:
        return self.send(Errand(self.harness, case), brief)[0]

    def send(self, errand: Errand, brief: bool | None = None) -> tuple[Result, ExitStatus | None]:
        """Also says how the client ended, if it did by itself."""
        case = errand.serving.case
        is_brief = case.leg in self.hanging_legs if brief is None else brief
        self._strain.reset()
        failure = errand.run(self.known.with_client, lambda: self._strain.wait_out(case, is_brief))
        failure = failure or self._standstill(errand, is_brief)
        exit_status = self._client.exit_status(_LAST_WAIT * self.known.one_shot)
        self.harness.instruments.end()
        if exit_status and -exit_status.code in FAULTS:
            crash = Failure(FailureKind.CRASH, exit_status.manner, exit_status.site, exit_status.callers)
            failure = self._reported(crash, any_report=False)
        elif not failure:
            self._client.stop()
            failure = self._strain.spike(case, 0) or self._complaint()
            if failure and failure.stack and MARKERS[0] in (output := self.harness.journal.tail()):
                if not is_uncaught(output):
                    failure = None  # that is how a client turns a bad answer down
                elif exit_status and exit_status.code:
                    failure = failure._replace(kind=FailureKind.CRASH)
        outcome = (failure and OUTCOMES.get(failure.kind)) or self._outcome(errand, exit_status)
        ending = Exchange(GREETING, b"", exit_status.manner.encode() if exit_status else b"", 0, Outcome.UNANSWERED)
        return Result(outcome, failure and self._with_output(failure), [*errand.exchanges, ending]), exit_status

    def run_lent(self, case: Case, variables: dict[str, str], patience: float) -> None:
        with self._client.lent(variables, rest=0):
            Errand(self.harness, case).run(self.known.with_client._replace(work=patience), lambda: None)
            self._client.settle(patience)

    def recover(self, hold: bool = False) -> None:
        self._client.stop()
        self.harness.hold = hold

    def _standstill(self, errand: Errand, is_brief: bool) -> Failure | None:
        """A client that usually exits, and now waits for ever although we have hung up."""
        client, known = self._client, self.known
        if client.exit_status() or not known.one_shot or self.harness.endpoint.datagrams or not errand.scripts:
            return None
        deadline = time.monotonic() + (known.timing.stall if is_brief else known.patience)
        while client.waits_for_ever() and not client.exit_status(0.02) and not self.out_of_time():
            if time.monotonic() > deadline:
                return Failure(FailureKind.HANG, "never exits", provisional=is_brief)
        return None

    def _outcome(self, errand: Errand, exit_status: ExitStatus | None) -> Outcome:
        """The exit status has the last word, where there is one to go by."""
        self.lacked, wire = "", errand.serving.outcome
        if not errand.scripts:
            return Outcome.REFUSED
        if exit_status and exit_status.code != self.known.good_exit:
            return Outcome.REJECTED
        if self.known.one_shot and not exit_status:
            return Outcome.REJECTED if wire is Outcome.REJECTED else Outcome.UNANSWERED
        if not self.known.one_shot and wire is not Outcome.SUCCEEDED:
            return wire
        if (evidence := self.harness.evidence).is_wanted:
            self.lacked = evidence.lacking(errand.ids, self.harness.journal.tail()) or evidence.check(errand.ids[0])
        return Outcome.UNPROVEN if self.lacked else Outcome.SUCCEEDED
