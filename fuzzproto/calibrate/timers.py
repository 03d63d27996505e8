"""Learns which frames a target on a raw link sends by its own timer, so that none is taken for an answer."""

from fuzzproto.calibrate.dry_run import cautious_timing, dry_run
from fuzzproto.execute.servers.context import PlayOptions, ServerContext
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.transport.ether import Ether

_QUIET_SECONDS = 1.1  # a slower timer seldom goes off during a conversation


def learn_timers(context: ServerContext, recording: Recording) -> None:
    """One session is played first, since a target sends keep-alives only to a peer that it knows."""
    if not isinstance(context.transport, Ether):
        return
    if not any(recording.replies):
        if not (context.process or context.settings.health or context.settings.log):
            context.note("the recording has no answers, so no failure can be seen; add --health or --log")
        return
    session = next(number for number, replies in enumerate(recording.replies) if replies)
    result = dry_run(context, recording, session, PlayOptions(cautious_timing(context.settings.timeout)))
    answers = [each.received for each in result.exchanges.values() if each.outcome is Outcome.SUCCEEDED]
    context.transport.learn_timer_frames(_QUIET_SECONDS, answers)
