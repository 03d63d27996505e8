"""Works out from the dry runs which messages can be tested, and says why the others cannot."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fuzzproto.calibrate.dry_run import DryRunResult
from fuzzproto.replay.player import GREETING, Exchange
from fuzzproto.replay.reach import FailedStep, Reach, Untested, failed_step
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.refusals import Answer, answers_of
from fuzzproto.replay.reply import Reply
from fuzzproto.session.text import harmless, quoted


class SessionReach(NamedTuple):
    session: int
    refused: list[int]
    failed: FailedStep | None
    exchange: Exchange | None  # at the failed step


def session_reach(
    recording: Recording, session: int, recorded: Mapping[int, Reply], results: Sequence[DryRunResult]
) -> SessionReach:
    """The last dry run counts, since the cases meet a target that has seen the session before."""
    usual = {leg: reply.ignoring([each.answer(leg) for each in results[1:]]) for leg, reply in recorded.items()}
    # Only the first dry run waits for an answer that never comes.
    exchanges = {leg: each for leg, each in results[0].exchanges.items() if each.verdict and not each.received}
    exchanges |= results[-1].exchanges
    first = answers_of(usual, results[0].exchanges, results[0].outcome)
    last = answers_of(usual, exchanges, results[-1].outcome)
    legs = [move.leg for move in recording.clean[session]]
    failed = failed_step(last, legs, worked_once=[leg for leg, answer in first.items() if answer is Answer.USUAL])
    refused = [leg for leg, answer in last.items() if answer.is_refusal or answer is Answer.DONE_ALREADY]
    if recording.is_modelled and not (failed and failed.behind and failed.answer is Answer.DENIAL):
        failed, refused = None, []  # a model only guesses at what the replies say
    return SessionReach(session, refused, failed, exchanges.get(failed.leg) if failed else None)


def reach_of(sessions: Sequence[SessionReach]) -> Reach:
    return Reach(
        frozenset((each.session, leg) for each in sessions if each.failed for leg in each.failed.behind),
        frozenset((each.session, leg) for each in sessions for leg in each.refused),
        [untested for each in sessions for untested in _untested(each)],
    )


def describe_answer(answer: Answer, data: bytes) -> str:
    if data:
        return f"answers {quoted(data)}"
    return "stays silent" if answer is Answer.SILENCE else "closes the connection"


def _untested(reach: SessionReach) -> list[Untested]:
    """A failed step with others behind it, such as a login, is itself tested."""
    if not (failed := reach.failed):
        return []
    if reach.exchange and reach.exchange.verdict and reach.exchange.verdict.word == "reject":
        what = "refuses" if reach.exchange.received else "does not answer"
        how = f"{what} ({harmless(reach.exchange.verdict.reason)})"
    else:
        how = describe_answer(failed.answer, reach.exchange.received if reach.exchange else b"")
    if not failed.behind:
        return [Untested(reach.session, failed.leg, f"the target {how}, even without a mutation")]
    step = "the greeting" if failed.leg == GREETING else f"leg {failed.leg + 1}"
    return [Untested(reach.session, leg, f"{step} comes first, and there the target {how}") for leg in failed.behind]
