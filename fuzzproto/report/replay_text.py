"""The results of `replay` and `repro`, for the terminal."""

import math
from collections.abc import Iterator, Sequence

from rich.text import Text

from fuzzproto.engine.jobs.corpus import CorpusPlayed
from fuzzproto.engine.jobs.replay import ClientReplay, ServerReplay
from fuzzproto.engine.jobs.repro import Reproduced
from fuzzproto.replay.player import GREETING, Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.report.finding_text import cause_of, evidence_line
from fuzzproto.report.run_text import output_tail
from fuzzproto.session.describe import describe_case, describe_leg
from fuzzproto.session.model import Session, Side
from fuzzproto.session.text import counted, harmless, quoted
from fuzzproto.store.records import Run
from fuzzproto.triage.confidence import MISS_CHANCE, rate_ruled_out, try_budget

_SHOWN = 70
_FAILURES_SHOWN = 10


def replay_text(replay: ServerReplay | ClientReplay, sessions: Sequence[Session]) -> Iterator[Text]:
    return _server_text(replay, sessions[replay.session]) if isinstance(replay, ServerReplay) else _client_text(replay)


def _server_text(replayed: ServerReplay, session: Session) -> Iterator[Text]:
    (replies,) = Recording([session], Side.CLIENT, datagrams=False).replies
    problems = {item.leg: item.problem for item in replayed.divergences}
    for leg in (GREETING, *replayed.sent):
        exchange = replayed.exchanges.get(leg)
        if leg != GREETING:
            yield Text(f"-> leg {leg + 1}  {describe_leg(session.legs[leg], _SHOWN, exchange and exchange.sent)}")
        answer = replies[leg].first_leg if leg in replies else None
        if answer is not None and answer in problems:
            yield Text(f"<- leg {answer + 1}  differs: {problems[answer]}", "red")
        elif answer is not None and exchange:
            yield Text(f"<- leg {answer + 1}  {describe_leg(session.legs[answer], _SHOWN, exchange.received)}", "green")
    yield from (Text(f"Learned: {lesson}.") for lesson in replayed.learned)
    name = f"Session {replayed.session + 1}"
    if replayed.death:
        yield Text(harmless(f"{name}: the target died with {replayed.death}"), "bold red")
    elif problems:
        yield Text(f"{name} diverges from the recording at leg {min(problems) + 1}.", "bold red")
        if replayed.cause:
            yield Text(harmless(f"Likely cause: {replayed.cause}."))
    else:
        yield Text(f"{name} went as recorded.", "bold")


def _client_text(answered: ClientReplay) -> Iterator[Text]:
    for _, sender, data, _ in (packet for packet in answered.packets if packet.data):
        yield Text(f"{'->' if sender is Side.CLIENT else '<-'} {quoted(data, _SHOWN)}")
    yield from output_tail(answered.output)
    ending = f"The client {answered.ending}. " if answered.ending else ""
    yield Text(f"{ending}Outcome: {answered.outcome}.", "bold" if answered.outcome is Outcome.SUCCEEDED else "bold red")


def corpus_text(played: CorpusPlayed, run: Run) -> Iterator[Text]:
    for case, what in played.failures[:_FAILURES_SHOWN]:
        yield Text(harmless(f"{what}, after: {describe_case(case, run.sessions)}"), "red")
    failed = f"{counted(len(played.failures), 'failure')}" if played.failures else "no failure"
    yield Text(f"Played the recording and {counted(played.cases, 'kept case')}, with {failed}.", "bold")


def repro_text(result: Reproduced, run: Run) -> Iterator[Text]:
    finding = result.finding
    if not result.was_watched:
        yield Text(f"Finding {finding.id} was served. Without its command, only you can see how the client took it.")
        return
    if result.unreached:
        yield Text(harmless(f"Finding {finding.id} could not be tried: {result.unreached}."), "bold yellow")
        return
    if not result.signature:
        yield Text(harmless(f"Finding {finding.id} did not come back ({finding.signature})."), "bold green")
        yield _how_sure(result)
        return
    before = "" if result.signature == finding.signature else f" (it was {finding.signature})"
    yield Text(harmless(f"Finding {finding.id} came back: {result.signature}{before}"), "bold red")
    yield Text("  " + harmless(cause_of(finding, run)))
    if result.evidence:
        yield Text("  " + harmless(evidence_line(result.evidence)))
    yield from output_tail(result.output)


def _how_sure(result: Reproduced) -> Text:
    budget, tried = try_budget(result.finding), f"  It was tried {result.tries:,} times"
    if budget.is_measured and result.tries >= budget.tries:
        return Text(f"{tried}, which would miss it less than once in {1 / MISS_CHANCE:,.0f}.")
    percent = math.ceil(100 * rate_ruled_out(result.tries))
    return Text(f"{tried}. It may still be there if it comes in less than {percent}% of replays.", "yellow")
