"""Runs a case, and finds out whether the target has survived it."""

import time
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from fuzzproto.execute.calibrate import Calibration
from fuzzproto.execute.harness import Harness
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import Case
from fuzzproto.target.process import Death

_MOST_MUTE_CASES = 16  # in a row without a usual first answer, before a resting target is asked for one
_LONGEST_OUTAGE = 300.0


class FailureKind(StrEnum):
    CRASH = "crash"
    HANG = "hang"


class Failure(NamedTuple):
    kind: FailureKind
    death: Death | None = None  # None when only its silence or its closed port shows it
    output: str = ""
    stalled_at: int | None = None
    lag: int = 0  # how many cases ago the target last showed a sign of life


class Result(NamedTuple):
    outcome: Outcome
    failure: Failure | None = None


class TargetLost(Exception):
    """A target that we did not start has failed, and has not come back."""


class Executor:
    def __init__(self, harness: Harness, calibration: Calibration, out_of_time: Callable[[], bool]) -> None:
        self.harness, self.out_of_time = harness, out_of_time
        self._known = calibration
        self._process = harness.process
        self._mute_cases = 0
        self.hanging_legs: set[int] = set()  # a stall at one of these is a known hang, and is not waited out

    def run(self, case: Case) -> Result:
        known, process = self._known, self._process
        player, played = self.harness.play(case.session, case.connections, known.timing, known.watch)
        if process is None:
            doubtful = not player.responsive
        else:
            self._mute_cases = 0 if player.first_answer is Outcome.SUCCEEDED else self._mute_cases + 1
            busy = played.stalled or (known.settles and not process.settle(known.timing.stall))
            doubtful = busy or player.outcome is Outcome.REFUSED or self._mute_cases >= _MOST_MUTE_CASES
        if played.stalled and player.stalled_at in self.hanging_legs:
            failure: Failure | None = Failure(FailureKind.HANG)
        else:
            failure = self._check() if doubtful else self._crash()
        if failure is None:
            return Result(player.outcome)
        outcome = Outcome.CRASHED if failure.kind is FailureKind.CRASH else Outcome.HUNG
        return Result(
            Outcome.REFUSED if player.outcome is Outcome.REFUSED else outcome,
            failure._replace(stalled_at=player.stalled_at),
        )

    def last_check(self, wait: float) -> Failure | None:
        """For when no next case would show that the last one did harm."""
        if self._process:
            self._process.death(wait)
        return self._check()

    def _check(self) -> Failure | None:
        """Patient enough that neither a slow answer nor load on the machine passes for a hang."""
        patience = self._known.patience
        lag, self._mute_cases = self._mute_cases, 0
        if crash := self._crash():
            return crash
        process = self._process
        if process and self._known.one_shot:  # a probe would race with its exit
            if not process.settle(patience):
                return Failure(FailureKind.HANG, output=process.output())
            crash = self._crash()
            self.harness.launch()
            return crash
        outcome = self._probe(patience)
        if process is None:
            kind = FailureKind.CRASH if outcome is Outcome.REFUSED else FailureKind.HANG
            return None if outcome is Outcome.SUCCEEDED else Failure(kind)
        at_rest = outcome is not Outcome.SUCCEEDED or not self._known.settles or process.settle(patience / 4)
        if outcome is Outcome.REFUSED:
            process.settle(patience)  # the port closes before the death is known
        if process.death():
            return self._crash()
        if outcome is not Outcome.SUCCEEDED:
            return Failure(FailureKind.HANG, output=process.output(), lag=lag)
        if not at_rest:
            self.harness.launch()  # it still answers, but a thread that spins would slow every later case
        return None

    def recover(self) -> None:
        """Makes sure that the next case meets a fresh, healthy target."""
        self._mute_cases = 0
        if self._process:
            self.harness.launch()
            return
        started, told = time.monotonic(), False
        while self._probe(self._known.patience / 4) is not Outcome.SUCCEEDED:
            waited = time.monotonic() - started
            if waited > _LONGEST_OUTAGE or self.out_of_time():
                raise TargetLost
            if waited > 2 and not told:
                self.harness.note(f"waiting for {self.harness.endpoint} to come back")
                told = True
            time.sleep(min(1.0, 0.01 + waited / 4))

    def _crash(self) -> Failure | None:
        process = self._process
        if process is None or (death := process.death()) is None:
            return None
        if death.code == 0 and self._known.one_shot:
            self.harness.launch()
            return None
        return Failure(FailureKind.CRASH, death, process.output())

    def _probe(self, patience: float) -> Outcome:
        """Any answer will do. Asks more than once, since a datagram can be lost and a busy server can turn us away."""
        session, moves = self._known.probe
        deadline = time.monotonic() + patience
        while True:
            wait = max(patience / 8, self._known.timing.stall) if self.harness.endpoint.datagrams else patience
            timing = Timing(wait, 0.002 if self._known.answers else 0.02, wait)
            player, _ = self.harness.play(session, [moves], timing)
            # A server that greets and then hangs up on us may be refusing, but it is not stuck.
            heard = any(exchange.received for exchange in player.exchanges)
            if (heard and player.first_answer is not Outcome.UNANSWERED) or (
                not self._known.answers and player.outcome is Outcome.SUCCEEDED
            ):
                return Outcome.SUCCEEDED
            dead = self._process and self._process.death()
            if dead or player.outcome is Outcome.REFUSED or time.monotonic() >= deadline:
                return Outcome.REFUSED if player.outcome is Outcome.REFUSED else Outcome.UNANSWERED
            if player.outcome is not Outcome.UNANSWERED:
                time.sleep(0.01)
