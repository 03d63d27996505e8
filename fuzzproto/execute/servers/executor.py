"""Runs a case, and finds out whether the server has survived it unharmed."""

import time
from collections.abc import Callable, Sequence

from fuzzproto.execute.calibration import Calibration
from fuzzproto.execute.executor import OUTCOMES, Executor, Result
from fuzzproto.execute.failure import Failure, FailureKind
from fuzzproto.execute.servers.harness import Harness
from fuzzproto.execute.servers.liveness import UNHEALTHY, Liveness
from fuzzproto.execute.strain import Strain
from fuzzproto.process.locations import FAULTS
from fuzzproto.replay.driver import Played
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import Outcome, Player
from fuzzproto.session.case import Case, Fault

_MOST_MUTE_CASES = 16  # in a row without a usual first answer, before a resting target is asked for one


class ServerExecutor(Executor):
    harness: Harness

    def __init__(self, harness: Harness, calibration: Calibration, out_of_time: Callable[[], bool]) -> None:
        super().__init__(harness, calibration, out_of_time)
        self._process = harness.process
        self._liveness = Liveness(harness, calibration, out_of_time)
        self._strain = Strain(harness, calibration, out_of_time)
        self._mute_cases = 0
        self._fault: Fault | None = None  # the last case's
        self._fresh: bool | None = None  # if no case has met this target yet, whether it is held for a debugger

    def run(self, case: Case, brief: bool | None = None) -> Result:
        started, known = self._begin(case.fault), self.known
        player, played = self.harness.play(case.session, case.connections, known.timing, known.watch, seed=case.seed)
        failure = self._judge(case, player, played, started, brief)
        if failure is None:
            return Result(player.outcome, None, player.exchanges)
        outcome = player.outcome if player.outcome is Outcome.REFUSED else OUTCOMES.get(failure.kind, player.outcome)
        return Result(outcome, failure)

    def run_together(self, crowd: Sequence[Case]) -> tuple[list[Player], Failure | None]:
        """Each case has one connection. If anything went wrong, there are no players: it may be another's doing."""
        started = self._begin(None)
        players = [self.harness.player(case.session, case.moves, self.harness.chain(case.seed)) for case in crowd]
        played = self.harness.drive(players, self.known.timing, self.known.watch)
        outcomes = [player.outcome for player in players]
        telling = next((outcome for outcome in (Outcome.REFUSED, Outcome.SUCCEEDED) if outcome in outcomes), None)
        witness = players[outcomes.index(telling) if telling else 0]
        failure = self._judge(crowd[0], witness, played, started, brief=True)
        if failure and failure.provisional and self._process and self._process.settle(self.known.timing.stall):
            return [], self.last_check()  # it is not just working the crowd off, so be patient
        return [] if failure or played.stalled or telling is Outcome.REFUSED else players, failure

    def run_lent(self, case: Case, variables: dict[str, str], patience: float) -> None:
        harness, known, self._fresh = self.harness, self.known, None
        assert harness.program
        waits = [reply.timeout for replies in harness.recording.replies for reply in replies.values()]
        with harness.program.lent(variables, rest=0 if known.watch else max([known.timing.reply, *waits])):
            harness.launch()
            harness.play(case.session, case.connections, Timing(*[patience] * 3), watch=True, seed=case.seed)
            harness.program.settle(patience)

    def _begin(self, fault: Fault | None) -> float:
        self._fresh, self._fault = None, fault
        self.harness.instruments.begin()
        self.harness.instruments.arm(fault)
        return time.monotonic()

    def _judge(self, case: Case, player: Player, played: Played, started: float, brief: bool | None) -> Failure | None:
        known, process = self.known, self._process
        failure = None
        if process is None:
            doubtful = not player.responsive
        else:
            self._mute_cases = 0 if player.first_answer is Outcome.SUCCEEDED else self._mute_cases + 1
            busy = known.settles and not process.settle(known.timing.stall)
            self.harness.instruments.end()
            if busy:
                leg = case.leg if player.stalled_at is None else player.stalled_at
                failure = self._strain.wait_out(case, leg in self.hanging_legs if brief is None else brief)
            refused = player.outcome is Outcome.REFUSED
            doubtful = busy or played.stalled or refused or self._mute_cases >= _MOST_MUTE_CASES
        if doubtful and not failure:
            failure = self._check(bool(self.hanging_legs) if brief is None else brief, known.allowance(case))
        spike = self._strain.spike(case, started) if process else None
        failure = failure or self._crash() or spike or self._complaint() or self._liveness.sickness()
        return failure and self._with_output(failure)._replace(stalled_at=player.stalled_at)

    def aftermath(self, wait: float) -> Failure | None:
        if self._process:
            self._process.exit_status(wait)
        elif self.harness.settings.watch.log:
            time.sleep(wait)
        spike = self._strain.spike(self.probe, 0) if self._process else None
        failure = self._crash() or spike or self._complaint()
        return failure and self._with_output(failure)

    def last_check(self, brief: bool = False) -> Failure | None:
        failure = self._check(brief, 0) or self._complaint() or self._liveness.sickness(now=True)
        return failure and self._with_output(failure)

    def lacks(self, kind: FailureKind, what: str) -> str:
        watch = self.harness.settings.watch
        if what == UNHEALTHY:
            return "" if watch.health else "--health"
        if self._process or kind.is_fatal or (kind is FailureKind.ERROR and watch.log):
            return ""
        return "the target's command or --agent" + ", or --log" * (kind is FailureKind.ERROR)

    def recover(self, hold: bool = False) -> None:
        if self._fresh is not None and (self._fresh == hold or not self._process):
            return
        started, self._mute_cases = time.monotonic(), 0
        if self._process:
            self.harness.launch(hold)
            self._strain.reset()
        else:
            self._liveness.revive()
        self._fresh = hold
        self.restart_seconds = max(self.restart_seconds / 2, time.monotonic() - started)

    def _check(self, brief: bool, allowance: float) -> Failure | None:
        """Patient enough that neither a slow answer nor load on the machine passes for a hang."""
        known, process = self.known, self._process
        patience = (2 * known.timing.stall if brief else known.patience) + allowance
        lag, self._mute_cases = self._mute_cases, 0
        silence = Failure(FailureKind.HANG, "stopped answering", provisional=brief, lag=lag)
        if crash := self._crash():
            return crash
        if process and known.one_shot:  # a probe would race with its exit
            if not process.settle(patience):
                return silence
            if not (crash := self._crash()):
                self.harness.launch(keep_output=True)
            return crash
        outcome = self._liveness.probe(patience)
        if process is None and outcome is Outcome.REFUSED:
            return self._reported(Failure(FailureKind.CRASH, "stopped listening"))
        if process and outcome is Outcome.REFUSED:
            process.settle(patience)  # the port closes before the death is known
        if process and process.exit_status():
            return self._crash()
        if outcome is Outcome.UNANSWERED and self._liveness.answers_a_stranger(known.timing.stall):
            if process:  # or it would ignore all further cases too
                self.harness.launch(keep_output=True)
            return None
        return None if outcome is Outcome.SUCCEEDED else silence

    def _crash(self) -> Failure | None:
        if self._process is None or (exit_status := self._process.exit_status()) is None:
            return None
        is_giving_up = self._fault and exit_status.code >= 0  # which is one way to handle a failed call
        if (exit_status.code == 0 and self.known.one_shot) or is_giving_up:
            self.harness.launch(keep_output=True)
            return None
        is_placeless = exit_status.code < 0 and -exit_status.code not in FAULTS  # SIGPIPE, say, has no one place
        failure = Failure(
            FailureKind.CRASH, exit_status.manner, exit_status.site, exit_status.callers, self_evident=is_placeless
        )
        return self._reported(failure, any_report=exit_status.code > 0)

    def _complaint(self) -> Failure | None:
        return (complaint := super()._complaint()) and (self._crash() or complaint)
