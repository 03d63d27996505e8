"""Plays sessions exactly as they were recorded, and compares the answers with the recorded ones."""

from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.errors import JobError
from fuzzproto.execute.harness import Harness
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import GREETING, Exchange, Outcome
from fuzzproto.replay.reply import Reply
from fuzzproto.session.text import quoted
from fuzzproto.target.process import Death

_UNKNOWN_TARGET = Timing(reply=2.0, pause=0.02, stall=5.0)
_TLS_HANDSHAKE = b"\x16\x03"


class Take(NamedTuple):
    """One playing of a clean session."""

    exchanges: dict[int, Exchange]  # by the leg that we sent
    waits: dict[int, float]
    outcome: Outcome
    trouble: str
    settled: bool
    death: Death | None

    def answer(self, leg: int) -> bytes:
        return self.exchanges[leg].received if leg in self.exchanges else b""

    @property
    def answered(self) -> set[int]:
        return {leg for leg, exchange in self.exchanges.items() if exchange.received}


class Divergence(NamedTuple):
    leg: int  # the first recorded leg of the answer
    problem: str
    answered: bool


def cautious_timing(harness: Harness) -> Timing:
    timeout = harness.settings.timeout
    return Timing(timeout, _UNKNOWN_TARGET.pause, max(timeout, _UNKNOWN_TARGET.stall)) if timeout else _UNKNOWN_TARGET


def rehearse(harness: Harness, session: int, timing: Timing, watch: bool = False, thorough: bool = True) -> Take:
    process = harness.process
    if process and process.death():
        harness.launch()
    player, played = harness.play(session, [harness.recording.clean[session]], timing, watch, thorough)
    if player.outcome is Outcome.REFUSED and not (process and process.death(wait=0.2)):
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
        process.death() if process else None,
    )


def divergences(recorded: dict[int, Reply], first: Take, later: Sequence[Take]) -> list[Divergence]:
    """Bytes that differ from one playing to the next, such as a fresh id, are not held against the target."""
    found = []
    for leg, reply in recorded.items():
        exchange = first.exchanges.get(leg)
        if exchange and exchange.received:
            if reply.ignoring([take.answer(leg) for take in later]).resembles(exchange.received, exchange.sent):
                continue
            live = f"the target sent {quoted(exchange.received)}"
        elif (exchange and exchange.outcome is Outcome.UNANSWERED) or first.outcome is Outcome.UNANSWERED:
            live = "the target stayed silent"
        else:
            live = "the target had closed the connection"
        found.append(
            Divergence(
                reply.legs[0][0], f"the recording has {quoted(reply.example)}, but {live}", leg in first.answered
            )
        )
    return found


def silence_error(harness: Harness, take: Take) -> JobError:
    """For a target that takes the connection and never says a word."""
    how = {Outcome.CLOSED: "closed the connection", Outcome.RESET: "reset the connection"}.get(
        take.outcome, "stayed silent"
    )
    sent = next((exchange.sent for leg, exchange in take.exchanges.items() if leg != GREETING), b"")
    if take.trouble:
        remedy = f"{take.trouble}; check the scheme, --cert and --sni"
    elif sent.startswith(_TLS_HANDSHAKE):
        remedy = "the recording is encrypted; record the plain protocol, and give a tls:// target"
    else:
        remedy = "check that it speaks the recorded protocol there (tls:// for TLS), or raise --timeout"
    return JobError(f"the target at {harness.endpoint} never answered the recorded conversation, and {how}: {remedy}")


def is_encrypted(harness: Harness) -> bool:
    recording = harness.recording
    openings = (recording.layouts[moves[0].session][moves[0].leg].recorded for moves in recording.clean if moves)
    return any(opening.startswith(_TLS_HANDSHAKE) for opening in openings)
