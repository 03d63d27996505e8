"""Which recorded messages the target lets us reach, and whether a case got as far as its mutation."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.replay.player import GREETING, Exchange, Outcome
from fuzzproto.replay.refusals import Answer
from fuzzproto.session.case import Case, Moves

LegId = tuple[int, int]  # a session and a leg
_SUCCEEDED, _UNREACHED = Outcome.SUCCEEDED, Outcome.UNREACHED  # quicker to look up


class FailedStep(NamedTuple):
    """The message at which a session stops working."""

    leg: int
    answer: Answer
    behind: Sequence[int]  # the later legs that cannot be tested because of it


class Untested(NamedTuple):
    """A recorded message that the target would not let us test."""

    session: int
    leg: int
    reason: str


def failed_step(
    answers: Mapping[int, Answer], legs: Sequence[int], worked_once: Container[int] = ()
) -> FailedStep | None:
    """`legs` are all that we send. An error at a leg that `worked_once` is put down to what it did that time.

    Silence is not: a server that ignores a request which it has seen before will ignore its mutations too.
    """
    farewell = legs[-1] if legs else GREETING  # a server answers QUIT whatever came before
    served = [leg for leg, answer in answers.items() if answer is Answer.USUAL and leg != farewell]
    excused = [leg for leg, answer in answers.items() if leg in worked_once and answer is not Answer.SILENCE]
    refused = [
        leg
        for leg, answer in answers.items()
        if answer in (Answer.DENIAL, Answer.ENDED)
        or (answer.is_refusal and leg not in excused and leg > max(served, default=GREETING - 1))
    ]
    if not refused:
        return None
    first = refused[0]
    before = max((leg for leg in answers if leg < first), default=first)
    if answers[first] is Answer.ENDED and answers[before] is not Answer.USUAL:  # which was the server's last word
        first = before
    answer, others = answers[first], [leg for leg in refused if leg > first]
    if others or answer is Answer.DENIAL:
        unanswered = [leg for leg in legs if leg > first and leg not in answers]
        return FailedStep(first, answer, sorted([*others, *unanswered]))
    if answer is Answer.ENDED:
        return None if len(answers) > 1 else FailedStep(first, answer, ())
    return FailedStep(first, answer, ()) if first == farewell and answer is not Answer.ALIKE else None


@dataclass(frozen=True, slots=True)
class Reach:
    """What calibration has found. By default, every message is served."""

    unreachable: frozenset[LegId] = frozenset()  # they lie behind a step that fails
    refused: frozenset[LegId] = frozenset()  # their usual live answer is a refusal, so that answer is no success
    untested: Sequence[Untested] = ()  # for the user

    def outcome(self, case: Case, outcome: Outcome, exchanges: Sequence[Exchange], clean: Sequence[Moves]) -> Outcome:
        """`outcome` and `exchanges` are the player's, which only compares with the usual live answers."""
        if self.refused and outcome is not Outcome.REFUSED:
            if (case.session, case.leg) in self.unreachable:
                return _UNREACHED
            if outcome is _SUCCEEDED and (case.session, case.leg) in self.refused:
                return Outcome.REJECTED
        if outcome is _SUCCEEDED or not exchanges:
            return outcome
        return _UNREACHED if _failed_on_the_way(case, exchanges, clean[case.session]) else outcome


def _failed_on_the_way(case: Case, exchanges: Sequence[Exchange], clean: Moves) -> bool:
    """Whether an unchanged step before the mutation has failed, with nothing served after it."""
    unchanged = GREETING  # the last leg up to which the case is as recorded
    for move, recorded in zip(case.moves, clean, strict=False):
        if move != recorded:
            break
        unchanged = move.leg
    else:
        return False
    has_failed, last = False, GREETING - 1
    for exchange in exchanges:
        if not last < exchange.leg <= unchanged:  # the first answer from the mutation on
            return has_failed and exchange.outcome is not _SUCCEEDED
        has_failed, last = exchange.outcome is not _SUCCEEDED, exchange.leg
    return has_failed
