"""Asks the target whether it is alive and well, and brings back one that we did not start."""

import os
import time
from collections.abc import Callable

from fuzzproto.execute.calibration import Calibration
from fuzzproto.execute.failure import Failure, FailureKind, TargetLost
from fuzzproto.execute.rig import LONGEST_OUTAGE
from fuzzproto.execute.servers.harness import Harness
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import Moves
from fuzzproto.session.edits import Edit, replace
from fuzzproto.session.model import Token

UNHEALTHY = "failed its health check"
_CHECK_EVERY = 1.0
_CHECK_SHARE = 0.1  # of the run, at most


class Liveness:
    def __init__(self, harness: Harness, known: Calibration, out_of_time: Callable[[], bool]) -> None:
        self._harness, self._known, self._out_of_time = harness, known, out_of_time
        self._has_check = bool(harness.settings.watch.health)
        self._next_check = 0.0
        self._unchecked_cases = 0
        self._is_lost = False

    def probe(self, patience: float, moves: Moves | None = None) -> Outcome:
        """Any answer will do. Asks more than once, since a datagram can be lost and a busy server can turn us away."""
        harness, known = self._harness, self._known
        session, moves = known.probe[0], moves or known.probe[1]
        deadline = time.monotonic() + patience
        while True:
            wait = max(patience / 8, known.timing.stall) if harness.endpoint.datagrams else patience
            player, _ = harness.play(session, [moves], Timing(wait, 0.002 if known.answers else 0.02, wait))
            # A server that greets and then hangs up on us may be refusing, but it is not stuck.
            heard = any(exchange.received for exchange in player.exchanges)
            if (heard and player.first_answer is not Outcome.UNANSWERED) or (
                not known.answers and player.outcome is Outcome.SUCCEEDED
            ):
                return Outcome.SUCCEEDED
            dead = harness.process and harness.process.exit_status()
            if dead or player.outcome is Outcome.REFUSED or time.monotonic() >= deadline:
                return Outcome.REFUSED if player.outcome is Outcome.REFUSED else Outcome.UNANSWERED
            if player.outcome is not Outcome.UNANSWERED:
                time.sleep(0.01)

    def answers_a_stranger(self, patience: float) -> bool:
        """Over datagrams an id stands for the connection, and a server may rightly be done with the recorded one."""
        session, moves = self._known.probe
        flat_legs = self._harness.recording.flat_legs[session]
        echoes = {(echo.leg, echo.token) for flat in flat_legs for _, echo in flat.echoes}
        ids = {move: [each for each in flat_legs[move.leg].leaves if (move.leg, each.id) in echoes] for move in moves}
        renamed = tuple(move._replace(edits=tuple(map(_another, ids[move]))) for move in moves)
        is_worth_asking = self._harness.endpoint.datagrams and renamed != moves
        return is_worth_asking and self.probe(patience, renamed) is Outcome.SUCCEEDED

    def sickness(self, now: bool = False) -> Failure | None:
        """Runs the user's health check, if there is one and it is due."""
        if not self._has_check:
            return None
        self._unchecked_cases += 1
        started = time.monotonic()
        if started < self._next_check and not now:
            return None
        problem, output = self._harness.check_health()
        lag = self._unchecked_cases
        self._postpone_check(time.monotonic() - started)
        return Failure(FailureKind.ERROR, UNHEALTHY, output=output, lag=lag) if problem else None

    def revive(self) -> None:
        harness = self._harness
        if self._is_lost:
            raise TargetLost
        harness.restart_device()
        started, told = time.monotonic(), False
        while self.probe(self._known.patience / 4) is not Outcome.SUCCEEDED or harness.check_health().problem:
            waited = time.monotonic() - started
            if waited > LONGEST_OUTAGE or self._out_of_time():
                self._is_lost = True
                raise TargetLost
            if waited > 2 and not told:
                harness.note(f"waiting for {harness.endpoint} to come back")
                told = True
            harness.journal.skip()  # so that each line of its log gets the right time
            time.sleep(min(1.0, 0.01 + waited / 4))
        harness.journal.skip()
        self._postpone_check(0)

    def _postpone_check(self, duration: float) -> None:
        self._next_check = time.monotonic() + max(_CHECK_EVERY, duration / _CHECK_SHARE)
        self._unchecked_cases = 0


def _another(token: Token) -> Edit:
    """Text, such as the name in a question, stays as it is."""
    return Edit(token.id, replace(token.data if token.is_text else os.urandom(len(token.data))))
