"""Plays sessions exactly as they were recorded, and compares the answers with the recorded ones."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.errors import JobError
from fuzzproto.execute.servers.harness import Harness
from fuzzproto.process.target import ExitStatus, Usage
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.replay.reply import Reply
from fuzzproto.session.text import harmless, quoted

_UNKNOWN_TARGET = Timing(reply=2.0, pause=0.02, stall=5.0, after_silence=0.2)
_ENCRYPTED_OPENINGS = (b"\x16\x03", b"\x16\xfe", b"SSH-")  # TLS, DTLS and SSH
_DATED = re.compile(rb"\d\d:\d\d:\d\d")


class Take(NamedTuple):
    """One playing of a clean session."""

    exchanges: dict[int, Exchange]  # by the leg that we sent
    waits: dict[int, float]
    outcome: Outcome
    trouble: str
    settled: bool
    exit_status: ExitStatus | None
    usage: Usage

    def answer(self, leg: int) -> bytes:
        return self.exchanges[leg].received if leg in self.exchanges else b""

    @property
    def answered(self) -> set[int]:
        return {leg for leg, exchange in self.exchanges.items() if exchange.received}


class Divergence(NamedTuple):
    leg: int  # the first recorded leg of the answer
    problem: str
    is_certain: bool = False  # it does not rest on what the answer was expected to say


def cautious_timing(harness: Harness) -> Timing:
    timeout = harness.settings.timeout
    return Timing(timeout, _UNKNOWN_TARGET.pause, max(timeout, _UNKNOWN_TARGET.stall)) if timeout else _UNKNOWN_TARGET


def rehearse(harness: Harness, session: int, timing: Timing, watch: bool = False, thorough: bool = True) -> Take:
    process = harness.process
    if process and process.exit_status():
        harness.launch(keep_output=True)
    player, played = harness.play(session, [harness.recording.clean[session]], timing, watch, thorough)
    if player.outcome is Outcome.REFUSED and not (process and process.exit_status(wait=0.2)):
        remedy = (
            "check the scheme, --cert and --sni"
            if played.trouble and harness.endpoint.scheme == "tls"
            else "check the URL"
        )
        raise JobError(
            f"cannot connect to {harness.endpoint}: {played.trouble.lower() or 'connection refused'}; "
            + (remedy if process else f"start the target or give its command after --, and {remedy}")
        )
    settled = bool(process and process.settle(0.3))
    return Take(
        {exchange.leg: exchange for exchange in player.exchanges},
        {player.exchanges[index].leg: wait for index, wait in played.waits.items() if index < len(player.exchanges)},
        player.outcome,
        played.trouble,
        settled,
        process.exit_status() if process else None,
        process.usage() if process else Usage(),
    )


def divergences(recorded: dict[int, Reply], first: Take, later: Sequence[Take]) -> list[Divergence]:
    """Bytes that differ from one playing to the next, such as a fresh id, are not held against the target."""
    found = []
    for leg, reply in recorded.items():
        exchange = first.exchanges.get(leg)
        if exchange and (verdict := exchange.verdict):
            if verdict.word != "accept":
                problem = f"the plugin rejects the answer: {verdict.reason or 'it keeps asking to resend'}"
                found.append(Divergence(reply.legs[0][0], harmless(problem), is_certain=True))
            continue
        if exchange and exchange.received:
            if reply.ignoring([take.answer(leg) for take in later]).resembles(exchange.received, exchange.sent):
                continue
            live = f"the target sent {quoted(exchange.received)}"
        elif (exchange and exchange.outcome is Outcome.UNANSWERED) or first.outcome is Outcome.UNANSWERED:
            live = "the target stayed silent"
        else:
            live = "the target had closed the connection"
        first_leg, flat = reply.legs[0]
        wanted = f"{harmless(flat.name)} is due" if flat.name else f"the recording has {quoted(reply.example)}"
        found.append(Divergence(first_leg, f"{wanted}, but {live}"))
    return found


def likely_cause(harness: Harness, session: int, diverged: int, takes: Sequence[Take]) -> str:
    """Why a session goes otherwise from leg `diverged` on."""
    recording = harness.recording
    if harness.chain():
        return "the target's accounts or settings may differ from the plugin's secret or from the session"
    if (name := harness.settings.model) and harness.settings.extensions.model(name).plugins:
        return f"{name} cannot be replayed; give '{name}' as the input instead"
    sent = [recording.flat_legs[session][move.leg].recorded for move in recording.clean[session] if move.leg < diverged]
    if sent and (sent[0].startswith(_ENCRYPTED_OPENINGS) or any(map(_looks_encrypted, sent))):
        return "it seems to be encrypted; record the plain text with 'fuzzproto record', and give a tls:// target"
    for asked, reply in reversed(recording.replies[session].items()):
        samples = {take.answer(asked) for take in takes}
        if reply.legs[0][0] < diverged and len(samples) > 1 and not reply.echoes and not _DATED.search(reply.example):
            return f"leg {reply.legs[0][0] + 1} is new each time, and the client may have to compute something from it"
    return "the target's accounts, files or settings probably differ from those in the recording"


def _looks_encrypted(data: bytes) -> bool:
    return len(data) >= 64 and len(set(data[:256])) > 0.55 * min(len(data), 256) + 15 * (len(data) < 128)


def silence_error(harness: Harness, session: int, take: Take) -> JobError:
    """For a target that takes the connection and never says a word."""
    endings = {Outcome.CLOSED: "closed the connection", Outcome.RESET: "reset the connection"}
    cause = likely_cause(harness, session, len(harness.recording.flat_legs[session]), [])
    if take.trouble:
        remedy = f"{take.trouble}; check the scheme, --cert and --sni"
    elif harness.endpoint.scheme == "tls" and take.outcome is not Outcome.UNANSWERED:
        remedy = "it may want a client certificate (--cert) or another server name (--sni)"
    elif "encrypted" in cause:
        remedy = cause
    else:
        remedy = "check that it speaks the recorded protocol there (tls:// for TLS), or raise --timeout"
    how = endings.get(take.outcome, "stayed silent")
    return JobError(f"the target at {harness.endpoint} never answered the recorded conversation, and {how}: {remedy}")
