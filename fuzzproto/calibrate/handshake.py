"""Finds out whether the transport's quicker handshake works with this server, and takes it if so."""

import math
import time

from fuzzproto.execute.profile import Profile
from fuzzproto.execute.servers.context import PlayOptions, ServerContext
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import clean_case

_ROUNDS = 3  # the first handshake of a kind has no session to resume
_LONGEST_SESSION = 0.25  # seconds; beside a longer one, the handshake does not matter
_WORTHWHILE = 0.8  # of the time


def take_quicker_handshake(context: ServerContext, profile: Profile) -> bool:
    """Most servers hang up on a malformed message, so behind TLS a run spends most of its time on handshakes."""
    if profile.recording.uses_channels or not context.transport.quicker_connector(context.settings):
        return False
    usual_seconds, usual_outcomes = _timed(context, profile)
    if not usual_outcomes:
        return False
    context.choose_handshake(is_quicker=True)
    seconds, outcomes = _timed(context, profile)
    if outcomes == usual_outcomes and seconds < _WORTHWHILE * usual_seconds:
        return True
    context.choose_handshake(is_quicker=False)
    if context.process:
        context.process.settle(profile.timing.stall)
        if context.process.exit_status():
            context.launch()
    context.output.skip()  # it may have complained of the handshake
    return False


def _timed(context: ServerContext, profile: Profile) -> tuple[float, list[Outcome]]:
    """The least time that the first session takes, and how its exchanges end. Infinite if it gets no reply."""
    case, options = clean_case(0, profile.recording.clean[0]), PlayOptions(profile.timing, profile.idle_means_silence)
    least = math.inf
    for _ in range(_ROUNDS):
        started = time.monotonic()
        player, _ = context.play(profile.recording, case, options)
        least = min(least, time.monotonic() - started)
        if not player.has_heard or least > _LONGEST_SESSION:
            return math.inf, []
    return least, [exchange.outcome for exchange in player.exchanges]
