"""Asks a server whether it is alive and well, and waits for one that we did not start to come back."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

from fuzzproto.execute.context import LONGEST_OUTAGE
from fuzzproto.execute.executor import TargetLost
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.servers.context import ServerContext
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import TranscriptWriter
from fuzzproto.session.case import Case
from fuzzproto.session.edits import Edit, replace
from fuzzproto.session.model import Token
from fuzzproto.transport.player_connection import Timing

_CHECK_EVERY = 1.0
_HANG_UPS = 5  # in a row
_GAP_POLL = 0.02
_CHECK_SHARE = 0.1  # of the run, at most


class FailedCheck(NamedTuple):
    output: str
    lag: int  # cases since the check before it


class Liveness:
    def __init__(self, context: ServerContext, profile: Profile, out_of_time: Callable[[], bool]) -> None:
        self._context, self._profile, self._out_of_time = context, profile, out_of_time
        self._next_check = 0.0
        self._unchecked_cases = 0
        self._is_lost = self._has_noted_gap = False

    def probe(self, patience: float, case: Case | None = None, transcript: TranscriptWriter | None = None) -> Outcome:
        """Any answer will do. Asks more than once, since a datagram can be lost and a busy server can turn us away.

        CLOSED means that the server hangs up at once each time, as it does on a client that it has banned.
        """
        context, profile = self._context, self._profile
        deadline = time.monotonic() + patience
        may_be_lost = context.transport.datagrams or not context.transport.has_connections
        wait = max(patience / 8, profile.timing.stall) if may_be_lost else patience
        timing = Timing(wait, 0.002 if profile.answers else 0.02, wait)
        hang_ups = 0
        while True:
            (player,) = context.players_for(profile.recording, case or profile.probe, transcript=transcript)
            context.drive([player], timing, idle_means_silence=False)
            # A server that greets and then hangs up on us may be refusing, but it is not stuck.
            has_spoken = any(exchange.received for exchange in player.exchanges)
            if has_spoken and player.first_answer is not Outcome.UNANSWERED:
                return Outcome.SUCCEEDED
            if player.outcome is Outcome.REFUSED or (player.outcome is Outcome.SUCCEEDED and not profile.answers):
                return player.outcome
            if (context.process and context.process.exit_status()) or time.monotonic() >= deadline:
                return Outcome.UNANSWERED
            hang_ups = hang_ups + 1 if player.outcome in (Outcome.CLOSED, Outcome.RESET) else 0
            if hang_ups == _HANG_UPS:
                return Outcome.CLOSED
            if hang_ups:
                time.sleep(0.01)

    def await_listening(self, patience: float) -> Outcome:
        """For a process whose port has closed. It may be dying, or only binding it again."""
        process, deadline = self._context.process, time.monotonic() + patience
        assert process
        process.settle(patience)  # the port closes before the death is known
        while not process.exit_status(wait=_GAP_POLL) and time.monotonic() < deadline:
            if (outcome := self.probe(patience)) is not Outcome.REFUSED:
                if not self._has_noted_gap:
                    self._context.note("the target stops listening for a moment now and then; fuzzproto waits for it")
                self._has_noted_gap = True
                return outcome
        return Outcome.REFUSED

    def answers_other_ids(self, patience: float) -> bool:
        """Over datagrams an id stands for the connection, and a server may rightly be done with the recorded one."""
        probe = self._profile.probe
        flat_legs = self._profile.recording.flat_legs[probe.session]
        echoed = {(echo.leg, echo.token) for flat in flat_legs for _, echo in flat.echoes}
        moves = []
        for move in probe.moves:
            ids = [token for token in flat_legs[move.leg].leaves if (move.leg, token.id) in echoed]
            moves.append(move._replace(edits=tuple(map(_another_id, ids))))
        is_worth_asking = self._context.transport.datagrams and tuple(moves) != probe.moves
        return is_worth_asking and self.probe(patience, probe.with_moves(tuple(moves))) is Outcome.SUCCEEDED

    def run_health_check(self, now: bool) -> FailedCheck | None:
        """Runs the user's command, if it is due."""
        self._unchecked_cases += 1
        started = time.monotonic()
        if started < self._next_check and not now:
            return None
        problem, output = self._context.run_health_command()
        lag = self._unchecked_cases
        self._postpone_check(time.monotonic() - started)
        return FailedCheck(output, lag) if problem else None

    def wait_for_return(self) -> None:
        """Runs the user's restart command first, if there is one."""
        context = self._context
        if self._is_lost:
            raise TargetLost
        context.run_restart_command()
        started, has_told = time.monotonic(), False
        while self.probe(self._profile.patience / 4) is not Outcome.SUCCEEDED or context.run_health_command().problem:
            waited = time.monotonic() - started
            if waited > LONGEST_OUTAGE or self._out_of_time():
                self._is_lost = True
                raise TargetLost
            if waited > 2 and not has_told:
                context.note(f"waiting for {context.transport} to come back")
                has_told = True
            context.output.skip()  # so that each line of its log gets the right time
            time.sleep(min(1.0, 0.01 + waited / 4))
        context.output.skip()
        self._postpone_check(0)

    def _postpone_check(self, duration: float) -> None:
        self._next_check = time.monotonic() + max(_CHECK_EVERY, duration / _CHECK_SHARE)
        self._unchecked_cases = 0


def _another_id(token: Token) -> Edit:
    """Text, such as the name in a question, stays as it is."""
    return Edit(token.id, replace(token.data if token.is_text else os.urandom(len(token.data))))
