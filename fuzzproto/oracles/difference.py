"""The program given with --compare accepts what the target refuses, or the reverse, or frames it otherwise.

Each program's replies are compared with its own clean ones, so banners, ids and wording do not matter.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice, pairwise
from typing import NamedTuple

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Observation, Steps
from fuzzproto.execute.profile import Profile
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.whole_values import probe, whole_values
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.replay.player import GREETING, Exchange, Outcome
from fuzzproto.replay.refusals import Answer, answer_to, first_line, is_error
from fuzzproto.replay.reply import Reply
from fuzzproto.session.case import Case, Delivery
from fuzzproto.session.edits import Splice, replace
from fuzzproto.session.text import counted, quoted

_STATUS = re.compile(rb"(?:[A-Z]+/[\d.]+ )?([1-5])\d\d\b")
_MOST_TO_LEARN_FROM = 300  # cases
_MOST_COUNTED = 3  # replies to one message
_SURELY_READ = 1 << 14  # bytes; a target that hangs up on more may have its answer lost in a reset


class _Stance(Enum):
    ACCEPTS = auto()
    REFUSES = auto()
    IGNORES = auto()  # it stays silent or hangs up
    UNCLEAR = auto()


class _Program(NamedTuple):
    profile: Profile
    refusals: defaultdict[tuple[int, int], set[object]]  # for each leg, the marks of those that have no telling word

    def usual(self, exchange: Exchange) -> Reply:
        return self.profile.recording.replies[exchange.session][exchange.leg]

    def serves(self, session: int, leg: int) -> bool:
        """In the clean session."""
        reply = self.profile.recording.replies[session].get(leg)
        is_refused = (session, leg) in self.profile.reach.refused
        return bool(reply and not is_refused and not is_error(reply.example))

    def stance(self, exchange: Exchange) -> _Stance:
        usual = self.usual(exchange)
        answer = answer_to(usual, exchange, exchange.outcome)
        if not exchange.received:
            return _Stance.IGNORES
        if answer is Answer.USUAL and not exchange.verdict and not usual.resembles(exchange.received):
            return _Stance.UNCLEAR  # it repeats a byte of the request, as an id does, and as a status may by chance
        if answer is Answer.USUAL or (not exchange.verdict and _has_like_status(usual.example, exchange.received)):
            return _Stance.ACCEPTS
        is_known = _mark(usual, exchange) in self.refusals[exchange.session, exchange.leg]
        return _Stance.REFUSES if answer.is_refusal or is_known else _Stance.UNCLEAR

    def accepted_messages(self, exchange: Exchange) -> int:
        """How many whole replies of the usual kind it has sent. Unframed ones count as one."""
        usual, data, count = self.usual(exchange), exchange.received, 0
        is_one_line = usual.example.count(b"\n") == 1 and usual.example.endswith(b"\n")
        if exchange.verdict or usual.packets or not (usual.extents or is_one_line):
            return 1
        while count < _MOST_COUNTED and (end := usual.end(data, 0)):
            is_continued = data[3:4] == b"-" and data[:3].isdigit()
            count, data = count + (usual.resembles(data[:end]) and not is_continued), data[end:]
        return max(1, count)


class DifferenceOracle(Oracle):
    name = "difference"

    def __init__(self, settings: Settings, profile: Profile) -> None:
        super().__init__(settings, profile)
        assert profile.compared
        self._ours, self._theirs = _Program(profile, defaultdict(set)), _Program(profile.compared, defaultdict(set))
        # The second program may refuse these, in a code of its own. They count once it has given another answer too.
        self._doubtful = {
            (session, leg)
            for session, replies in enumerate(profile.compared.recording.replies)
            for leg, reply in replies.items()
            if not reply.is_text
            and (own := profile.recording.replies[session].get(leg))
            and not own.resembles(reply.example)
        }

    @staticmethod
    def missing(settings: Settings) -> str:
        return "" if settings.compare else "--compare"

    @staticmethod
    def applies(settings: Settings, profile: Profile) -> bool:
        return profile.compared is not None

    def warnings(self) -> list[str]:
        recording = self.profile.recording
        legs = [(session, leg) for session, replies in enumerate(recording.replies) for leg in replies]
        apart = [each for each in legs if self._only_one_serves(*each)]
        names = "; ".join(recording.name(*each) for each in apart[:5])
        return [f"only one of the two programs serves the recorded {names}, so that is not compared"] if apart else []

    def why_blind(self, case: Case) -> str:
        moves = [move for move in case.moves if move.edits] or case.moves
        is_left_out = any(self._only_one_serves(*move.leg_id) for move in moves)
        return "only one of the two programs serves the recorded message" if is_left_out else ""

    def learn(self, index: MutationIndex) -> Steps[None]:
        """Replies that go together, where neither is the usual one, are each program's way to refuse."""
        for case in islice(_broken_cases(index), _MOST_TO_LEARN_FROM):
            observation = yield case
            for ours, theirs in self._pairs(observation) if observation else ():
                sides = ((self._ours, ours), (self._theirs, theirs))
                if self._theirs.stance(theirs) is _Stance.UNCLEAR:
                    self._doubtful.discard((theirs.session, theirs.leg))
                stances = {program.stance(exchange) for program, exchange in sides}
                # A reply of text that is no error may be a success in other words.
                if _Stance.ACCEPTS not in stances and (
                    _Stance.REFUSES in stances or not self._ours.usual(ours).is_text
                ):
                    for program, exchange in sides:
                        mark = _mark(program.usual(exchange), exchange)
                        program.refusals[exchange.session, exchange.leg].add(mark)
                if stances != {_Stance.ACCEPTS}:
                    break

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        """Only up to the first message that is not accepted by both. How to go on after that is a matter of taste."""
        if self._mixes_in_uncompared_replies(case):
            return None
        for ours, theirs in self._pairs(observation):
            own, other = self._ours.stance(ours), self._theirs.stance(theirs)
            if other is _Stance.ACCEPTS and own is not other and (theirs.session, theirs.leg) in self._doubtful:
                return None
            if own is other is _Stance.ACCEPTS:
                counts = self._ours.accepted_messages(ours), self._theirs.accepted_messages(theirs)
                if counts[0] == counts[1]:
                    continue
                evidence = f"the target took it for {counted(counts[0], 'message')}, the second program for {counts[1]}"
                return Failure(FailureKind.DIFFERENCE, "frames it otherwise than the second program", evidence=evidence)
            if _Stance.ACCEPTS not in (own, other) or _Stance.UNCLEAR in (own, other):
                return None
            if _has_only_hung_up(case, theirs if own is _Stance.ACCEPTS else ours):
                return None
            verbs = ("accepts", "does not") if own is _Stance.ACCEPTS else ("does not accept", "does")
            evidence = f"the target {_said(ours)}, and the second program {_said(theirs)}"
            return Failure(FailureKind.DIFFERENCE, "{} what the second program {}".format(*verbs), evidence=evidence)
        return None

    def _both_serve(self, session: int, leg: int) -> bool:
        return leg != GREETING and self._ours.serves(session, leg) and self._theirs.serves(session, leg)

    def _only_one_serves(self, session: int, leg: int) -> bool:
        return leg != GREETING and self._ours.serves(session, leg) != self._theirs.serves(session, leg)

    def _mixes_in_uncompared_replies(self, case: Case) -> bool:
        """The replies to legs that are sent without a wait between them arrive as one."""
        return any(
            first.delivery is not Delivery.NORMAL
            and (self._only_one_serves(*first.leg_id) or self._only_one_serves(*second.leg_id))
            for first, second in pairwise(case.moves)
        )

    def _pairs(self, observation: Observation) -> Iterator[tuple[Exchange, Exchange]]:
        if not observation.compared:
            return
        ours, theirs = (
            [each for each in exchanges if self._both_serve(each.session, each.leg)]
            for exchanges in (observation.exchanges, observation.compared.exchanges)
        )
        for own, other in zip(ours, theirs, strict=False):
            if (own.session, own.leg) != (other.session, other.leg):
                return
            yield own, other


def _broken_cases(index: MutationIndex) -> Iterator[Case]:
    for byte in (b"\xff", b"", b"\0", b"~"):
        for message in index.seeds.message_sites:
            for site in whole_values(index[message.move.leg_id]):
                yield from probe(
                    "difference", message, site, Splice(byte, len(site.info.data)) if byte else replace(b"")
                )


def _has_only_hung_up(case: Case, exchange: Exchange) -> bool:
    """A program may end a connection between two messages as it likes."""
    if exchange.received or exchange.outcome is Outcome.UNANSWERED:
        return False
    is_edited = any(move.edits for move in case.moves if move.leg == exchange.leg)
    return not is_edited or len(exchange.sent) > _SURELY_READ


def _has_like_status(usual: bytes, reply: bytes) -> bool:
    ours, theirs = _STATUS.match(usual), _STATUS.match(reply)
    return bool(ours and theirs and ours[1] == theirs[1])


def _mark(usual: Reply, exchange: Exchange) -> object:
    """Of text, its status or first word. Otherwise, where it first differs from the usual reply and the request."""
    data, others = exchange.received, (usual.example, exchange.sent)
    if usual.is_text:
        return status[1] if (status := _STATUS.match(data)) else tuple(data.split(maxsplit=1)[:1])
    return next((at for at in usual.verdict if all(data[at : at + 1] != each[at : at + 1] for each in others)), None)


def _said(exchange: Exchange) -> str:
    if exchange.verdict and exchange.verdict.reason:
        return f"answered with {exchange.verdict.reason}"
    if exchange.received:
        return f"answered {quoted(first_line(exchange.received).rstrip(), 60)}"
    return "stayed silent" if exchange.outcome is Outcome.UNANSWERED else "hung up"
