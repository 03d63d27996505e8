"""Plays one case at a time to clients that come by themselves, for triage and `repro`."""

import time
from collections.abc import Callable, Sequence

from fuzzproto.execute.calibration import Calibration
from fuzzproto.execute.clients.reception import Reception, Transaction
from fuzzproto.execute.clients.regulars import LEAST_QUIET, QUIET
from fuzzproto.execute.clients.stand import Stand
from fuzzproto.execute.executor import Executor, Result
from fuzzproto.execute.failure import Failure, FailureKind, TargetLost
from fuzzproto.execute.rig import LONGEST_OUTAGE
from fuzzproto.replay.answering import Serving
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.requests import Cue
from fuzzproto.session.case import Case

_SILENT_WAIT = 2.0


class VisitorExecutor(Executor):
    memory = 16
    harness: Stand

    def __init__(self, stand: Stand, out_of_time: Callable[[], bool]) -> None:
        self.reception = Reception(stand)
        silence = f"waiting up to {self.reception.timeout:g} s for a client's next request"
        super().__init__(stand, Calibration(self.reception.timing, LEAST_QUIET, silence), out_of_time)
        self.quiet_after = max(LEAST_QUIET, 2 * self.reception.timeout)  # seconds
        self.served: Transaction | None = None
        self._has_played = False

    def run(self, case: Case, brief: bool | None = None) -> Result:
        return self.serve([case])

    def serve(self, cases: Sequence[Case], announce_after: float = _SILENT_WAIT) -> Result:
        """Waits for a client whose request fits one of them."""
        stand, started, told = self.harness, time.monotonic(), False
        servings = [Serving(stand.machine, case) for case in cases]
        self.served, self._has_played = None, True

        def deal(transaction: Transaction, cues: Sequence[Cue | None]) -> Serving | None:
            serving = None if self.served else next((each for each in servings if each.opens_with(cues)), None)
            if serving:
                self.served = transaction
                self.restart_seconds = max(self.restart_seconds, time.monotonic() - started)
            return serving

        while not (self.served and self.served.outcome):
            self.reception.attend(deal)
            waited = time.monotonic() - started
            if not self.served and (waited > LONGEST_OUTAGE or self.out_of_time()):
                raise TargetLost
            if not self.served and waited > announce_after and not told:
                stand.note(f"waiting for a client on {stand.endpoint}")
                told = True
        if stand.transcript:
            stand.transcript.append(self.served.transcript)
        return Result(self.served.outcome or Outcome.CLOSED, self.aftermath(0))

    def recover(self, hold: bool = False) -> None:
        if self._has_played:
            self.restart()

    def restart(self) -> None:
        started, self._has_played = time.monotonic(), False
        self.harness.host.turn_away()
        self.harness.restart_device()
        self.harness.journal.skip()
        self.restart_seconds = time.monotonic() - started

    def aftermath(self, wait: float) -> Failure | None:
        if not self.harness.settings.watch.log:
            return None
        time.sleep(wait)
        failure = self._complaint()
        return failure and self._with_output(failure)

    def last_check(self, brief: bool = False) -> Failure | None:
        """The next request stays in the queue, for the next case."""
        if self.harness.host.expects_visit(self.quiet_after) or self.reception.open:
            return self.aftermath(0)
        return self._with_output(QUIET)

    def can_see(self, failure: FailureKind) -> bool:
        return failure is FailureKind.HANG or bool(self.harness.settings.watch.log)
