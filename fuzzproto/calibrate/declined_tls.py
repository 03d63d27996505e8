"""Goes on in plain text with a target that declines a recorded switch to TLS, as many clients do."""

from collections.abc import Sequence
from dataclasses import replace

from fuzzproto.calibrate.dry_run import DryRunResult, divergences, dry_run, has_died
from fuzzproto.execute.servers.context import PlayOptions, ServerContext
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.reply import Reply
from fuzzproto.session.model import ChannelAction, Leg
from fuzzproto.transport.player_connection import Timing


def tls_switch_after(reply: Reply, legs: Sequence[Leg]) -> int | None:
    """The index of the leg that follows the reply, if that leg starts TLS."""
    last, _ = reply.legs[-1]
    return last + 1 if last + 1 < len(legs) and legs[last + 1].action is ChannelAction.START_TLS else None


def without_declined_tls(
    context: ServerContext, recording: Recording, session: int, first: DryRunResult, timing: Timing
) -> tuple[Recording, DryRunResult]:
    """Only if the target has answered the request for TLS otherwise than recorded, and then does better without it."""
    replies, legs = recording.replies[session], recording.sessions[session].legs
    diverging = {each.leg for each in divergences(replies, first)}
    unusual = (reply for asked, reply in replies.items() if reply.first_leg in diverging and first.answer(asked))
    declined = [index for reply in unusual if (index := tls_switch_after(reply, legs)) is not None]
    if not declined or has_died(context, first):
        return recording, first
    plain = recording
    for index in declined:
        plain = plain.with_leg(session, index, replace(legs[index], send=False))
    result = dry_run(context, plain, session, PlayOptions(timing, thorough=True))
    if len(divergences(replies, result)) >= len(diverging):
        return recording, first
    context.note(
        f"the target declines the switch to TLS at {recording.name(session, declined[0])}; going on in plain text"
    )
    return plain, result
