"""Gets back in step with a target on a line, where no new connection makes it forget the last case."""

import time

from fuzzproto.execute.profile import Profile
from fuzzproto.execute.servers.context import ServerContext
from fuzzproto.replay.player import Outcome, Player
from fuzzproto.session.case import Case
from fuzzproto.session.edits import WHOLE_LEG, Edit, replace

# Seconds before each probe. The first probe may only end a line. The pauses let a timer drop half a message.
_PAUSES = (0, 0, 0.01, 0.03, 0.1, 0.3, 1.0)
_LEAST_PAUSE_TRIED = 0.1  # however quick a restart is, since the target may fail when its timer runs out
_FIRST_FILLER = 256


class Resynchronizer:
    def __init__(self, context: ServerContext, profile: Profile) -> None:
        self._context, self._profile = context, profile
        self._has_noted = False
        self._answer = b""  # to the last probe
        self._new_answer: bytes | None = None  # which a device gives instead, since a case has changed its settings

    def after(self, case: Case, player: Player) -> bool:
        """Returns whether the next case will find the target listening. If not, it may be hung."""
        context = self._context
        if _ended_in_step(case, player):
            return True
        longest = max(_LEAST_PAUSE_TRIED, context.launch_seconds) if context.process else max(_PAUSES)
        for pause in (pause for pause in _PAUSES if pause <= longest):
            time.sleep(pause)
            if (context.process and context.process.exit_status()) or self._answers():
                return True
        if context.process:
            return self.restart_if_reading()
        self._new_answer = self._answer or self._new_answer
        return bool(self._answer) or self._fill_up()

    def restart_if_reading(self) -> bool:
        """A program that takes all input is not hung. It may be waiting for the rest of a long message."""
        context = self._context
        if not context.process or context.transport.has_unread_input() or not context.process.settle(0):
            return False
        if not (self._has_noted or self._answer):
            context.note("after some cases the target reads on and answers nothing; it is restarted each time")
            self._has_noted = True
        context.retire_process()
        return True

    def _fill_up(self) -> bool:
        """A device cannot be restarted cheaply, so it is given the bytes that it may be waiting for."""
        probe, size = self._profile.probe, _FIRST_FILLER
        while probe.moves and size <= (self._context.transport.largest_message or 0):
            self._play(probe.with_moves((probe.moves[0]._replace(edits=(Edit(WHOLE_LEG, replace(bytes(size))),)),)))
            if self._answers() or self._answers():
                return True
            size *= 4
        return False

    def _answers(self) -> bool:
        player = self._play(self._profile.probe)
        self._answer = b"".join(exchange.received for exchange in player.exchanges)
        return player.outcome is Outcome.SUCCEEDED or self._answer == self._new_answer

    def _play(self, case: Case) -> Player:
        context, profile = self._context, self._profile
        (player,) = context.players_for(profile.recording, case)
        context.drive([player], profile.timing, profile.idle_means_silence)
        return player


def _ended_in_step(case: Case, player: Player) -> bool:
    """Whether the last message went as recorded, and got its usual answer."""
    if not (case.moves and player.exchanges):
        return False
    move, exchange = case.moves[-1], player.exchanges[-1]
    is_clean = not (move.edits or move.cuts)
    return is_clean and exchange.leg == move.leg and exchange.outcome is Outcome.SUCCEEDED
