"""Tells the user why a server may not answer as it did in the recording."""

import re
from collections.abc import Sequence

from fuzzproto.calibrate.dry_run import DryRunResult
from fuzzproto.errors import JobError
from fuzzproto.execute.servers.context import ServerContext
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.recording import Recording

_ENCRYPTED_OPENINGS = (b"\x16\x03", b"\x16\xfe", b"SSH-")  # TLS, DTLS and SSH
_DATED = re.compile(rb"\d\d:\d\d:\d\d")
_ENCRYPTED = "it seems to be encrypted; record the plain text with 'fuzzproto record', and give a tls:// target"
_ENDINGS = {Outcome.CLOSED: "closed the connection", Outcome.RESET: "reset the connection"}


def likely_cause(
    context: ServerContext, recording: Recording, session: int, diverged: int, results: Sequence[DryRunResult]
) -> str:
    """Why a session goes otherwise from leg `diverged` on."""
    if cause := _plugin_cause(context):
        return cause
    if _seems_encrypted(recording, session, diverged):
        return _ENCRYPTED
    for asked, reply in reversed(list(recording.replies[session].items())):
        is_new_each_time = len({result.answer(asked) for result in results}) > 1 and not _DATED.search(reply.example)
        if reply.first_leg < diverged and is_new_each_time and not reply.echoes:
            return f"leg {reply.first_leg + 1} is new each time, and the client may have to compute something from it"
    return "the target's accounts, files or settings probably differ from those in the recording"


def silence_error(context: ServerContext, recording: Recording, session: int, result: DryRunResult) -> JobError:
    """For a target that takes the connection and never says a word."""
    if result.problem:
        remedy = result.problem + ("; check the scheme, --cert and --sni" if context.transport.is_encrypted else "")
    elif context.transport.is_encrypted and result.outcome is not Outcome.UNANSWERED:
        remedy = "it may want a client certificate (--cert) or another server name (--sni)"
    elif not _plugin_cause(context) and _seems_encrypted(recording, session, len(recording.flat_legs[session])):
        remedy = _ENCRYPTED
    else:
        remedy = "check that it speaks the recorded protocol there (tls:// for TLS), or raise --timeout"
    how = _ENDINGS.get(result.outcome, "stayed silent")
    return JobError(f"the target at {context.transport} never answered the recorded conversation, and {how}: {remedy}")


def _plugin_cause(context: ServerContext) -> str:
    if context.new_pipeline():
        return "the target's accounts or settings may differ from the plugin's secret or from the session"
    if (name := context.config.model) and context.config.extensions.model(name).plugins:
        return f"{name} cannot be replayed; give '{name}' as the input instead"
    return ""


def _seems_encrypted(recording: Recording, session: int, before: int) -> bool:
    sent = [recording.flat_legs[session][move.leg].recorded for move in recording.clean[session] if move.leg < before]
    return bool(sent) and (sent[0].startswith(_ENCRYPTED_OPENINGS) or any(map(_looks_random, sent)))


def _looks_random(data: bytes) -> bool:
    """By the number of different bytes in it. A short message has a larger share of them by chance."""
    if len(data) < 64:
        return False
    margin = 15 if len(data) < 128 else 0
    return len(set(data[:256])) > 0.55 * min(len(data), 256) + margin
