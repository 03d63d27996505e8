"""Plays a session to a server exactly as it was recorded, and compares the answers with the recorded ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fuzzproto.errors import JobError, NoAnswer
from fuzzproto.execute.servers.context import PlayOptions, ServerContext
from fuzzproto.process.target import ExitStatus, Usage
from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.reply import Reply
from fuzzproto.session.case import clean_case
from fuzzproto.session.text import harmless, quoted
from fuzzproto.transport.player_connection import Timing

_UNKNOWN_TARGET = Timing(reply=2.0, pause=0.02, stall=5.0, after_silence=0.2)


class DryRunResult(NamedTuple):
    exchanges: dict[int, Exchange]  # by the leg that we sent
    waits: dict[int, float]
    outcome: Outcome
    problem: str  # why the connection failed, where the outcome alone does not say
    settled: bool
    exit_status: ExitStatus | None
    usage: Usage

    def answer(self, leg: int) -> bytes:
        return self.exchanges[leg].received if leg in self.exchanges else b""

    @property
    def failed_to_open(self) -> bool:
        """As when a handshake does not finish."""
        return bool(self.problem) and not self.exchanges

    @property
    def answered(self) -> set[int]:
        return {leg for leg, exchange in self.exchanges.items() if exchange.received}


class Divergence(NamedTuple):
    leg: int  # the first recorded leg of the answer
    problem: str
    is_certain: bool = False  # it does not rest on what the answer was expected to say


def cautious_timing(timeout: float | None) -> Timing:
    return Timing(timeout, _UNKNOWN_TARGET.pause, max(timeout, _UNKNOWN_TARGET.stall)) if timeout else _UNKNOWN_TARGET


def dry_run(
    context: ServerContext, recording: Recording, session: int, options: PlayOptions, settling: float = 0.3
) -> DryRunResult:
    """`settling` is how many seconds a target that is still busy afterwards is waited for."""
    process = context.process
    if process and (context.needs_launch or process.exit_status()):
        context.launch(keep_output=True)
    player, report = context.play(recording, clean_case(session, recording.clean[session]), options)
    if player.outcome is Outcome.REFUSED and not (process and process.exit_status(wait=0.2)):
        is_about_tls = report.problem and context.transport.is_encrypted
        remedy = context.transport.handshake_remedy() if is_about_tls else "check the URL"
        problem = report.problem[:1].lower() + report.problem[1:] or "connection refused"
        raise (NoAnswer if is_about_tls else JobError)(
            f"cannot connect to {context.transport}: {problem}; "
            + (remedy if process else f"start the target or give its command after --, and {remedy}")
        )
    settled = bool(process and process.settle(settling))
    return DryRunResult(
        {exchange.leg: exchange for exchange in player.exchanges},
        {player.exchanges[index].leg: wait for index, wait in report.waits.items() if index < len(player.exchanges)},
        player.outcome,
        report.problem,
        settled,
        process.exit_status() if process else None,
        process.usage() if process else Usage(),
    )


def has_died(context: ServerContext, result: DryRunResult) -> bool:
    status = result.exit_status
    if status and context.transport.process_per_connection:
        return status.is_fault
    return bool(status and status.code)


def slowest_wait(results: Sequence[DryRunResult]) -> float:
    return max((wait for result in results for wait in result.waits.values()), default=0.0)


def divergences(
    recorded: Mapping[int, Reply], first: DryRunResult, later: Sequence[DryRunResult] = ()
) -> list[Divergence]:
    """Bytes that differ from one dry run to the next, such as a new id, are not held against the target."""
    found = []
    for leg, reply in recorded.items():
        exchange = first.exchanges.get(leg)
        if exchange and (verdict := exchange.verdict):
            if verdict.word != "accept":
                what = "the plugin rejects the answer" if exchange.received else "no answer comes"
                problem = f"{what}: {verdict.reason or 'it keeps asking to resend'}"
                found.append(Divergence(reply.first_leg, harmless(problem), is_certain=True))
            continue
        if exchange and exchange.received:
            if reply.ignoring([result.answer(leg) for result in later]).resembles(exchange.received, exchange.sent):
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
