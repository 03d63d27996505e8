"""States learned from replies. A feature is a way into a state: from another state, or by a kind of leg."""

import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, cast

from fuzzproto.execute.observation import Observation
from fuzzproto.feedback.base import Feedback, Trace
from fuzzproto.feedback.response_classifier import ResponseClassifier
from fuzzproto.replay.player import GREETING, Outcome
from fuzzproto.session.model import Leg, Session, Side, leaves

START, _SILENCE, _CLOSED = "(start)", "(silence)", "(closed)"
_MOST_STATES, _MOST_WAYS, _MOST_TRANSITIONS = 250, 2000, 10_000
_MOST_QUOTED = 1 << 14  # bytes
_MOST_EXCHANGES = 32  # of one connection
_SUCCEEDED = Outcome.SUCCEEDED  # quicker to look up

_Transition = tuple[str, int, int, str]  # quicker to make than a `Transition`, and equal to it
_Way = tuple[str | tuple[int, int], str]


class Transition(NamedTuple):
    """The states are replies, with their varying parts masked. The leg stands for all of its kind."""

    source: str
    session: int
    leg: int  # -1 before a greeting, and before a client's first request or its exit
    state: str


class ReplyFeedback(Feedback):
    def __init__(self, sessions: Sequence[Session], values_ways: bool, exit_is_reply: bool = False) -> None:
        """Unless it `values_ways`, only a new state counts. Coverage tells better whether a new way matters."""
        self._values_ways, self._exit_is_reply = values_ways, exit_is_reply
        legs = [leg for session in sessions for leg in session.legs]
        said = {side: b"".join(leg.data for leg in legs if leg.sender is side)[:_MOST_QUOTED] for side in Side}
        first: dict[Hashable, tuple[tuple[int, int], ResponseClassifier]] = {}
        self._kinds = {
            (number, index): first.setdefault(
                _kind(index, leg), ((number, index), ResponseClassifier(said[leg.sender]))
            )
            for number, session in enumerate(sessions)
            for index, leg in enumerate(session.legs)
        }
        self._greeting = ((0, GREETING), ResponseClassifier())
        self._usual_sources: dict[tuple[int, int], str] = {}  # by leg, for cases that were played in part
        self._ways: set[_Way] = set()  # claimed
        self._states = {START}
        self._visits: Counter[_Transition] = Counter()  # of those whose ways are both claimed
        self._told: Counter[_Transition] = Counter()
        self._arrivals: Counter[str] = Counter()  # at each state, as of the last `take_transitions`

    def survey(self, trace: Trace) -> set[Hashable]:
        visits, new = self._visits, set()
        for observation in trace.observations:
            for transition in self._transitions(observation):
                if transition in visits:
                    visits[transition] += 1
                elif ways := self._unclaimed_ways(transition):
                    new |= ways
                elif len(visits) < _MOST_TRANSITIONS and self._joins_known_states(transition):
                    visits[transition] = 1
        return new

    def unclaimed(self, trace: Trace) -> set[Hashable]:
        transitions = (each for observation in trace.observations for each in self._transitions(observation))
        return {way for transition in transitions for way in self._unclaimed_ways(transition)}

    def claim(self, features: Iterable[Hashable]) -> None:
        for way in cast(Iterable[_Way], features):
            self._ways.add(way)
            self._states.add(_state_of(way))

    def compare(self, first: Trace, again: Trace) -> None:
        for one, other in zip(first.observations[0].exchanges, again.observations[0].exchanges, strict=False):
            if one.leg == other.leg and one.received != other.received:
                _, classifier = self._kinds.get((one.session, one.leg), self._greeting)
                classifier.compare(one.received, other.received)

    def is_major(self, feature: Hashable) -> bool:
        return _state_of(feature) not in self._states

    def point(self, feature: Hashable) -> int:
        return zlib.crc32(_state_of(feature).encode(errors="replace"))

    def visits(self, feature: Hashable) -> int:
        return self._arrivals[_state_of(feature)]

    def take_transitions(self) -> Counter[Transition]:
        """The cases that have made each transition since the last call."""
        news, self._told = self._visits - self._told, self._visits.copy()
        for (_, _, _, state), cases in news.items():
            self._arrivals[state] += cases
        return Counter({Transition(*transition): cases for transition, cases in news.items()})

    def _joins_known_states(self, transition: _Transition) -> bool:
        source, _, _, state = transition
        return source in self._states and state in self._states

    def _unclaimed_ways(self, transition: _Transition) -> set[Hashable]:
        source, session, leg, state = transition
        has_room = len(self._states) < _MOST_STATES or self._joins_known_states(transition)
        if not has_room or len(self._ways) >= _MOST_WAYS or (state in self._states and not self._values_ways):
            return set()
        return {way for way in ((source, state), ((session, leg), state)) if way not in self._ways}

    def _transitions(self, observation: Observation) -> Iterable[_Transition]:
        """Each once, in order."""
        source, transitions, exchanges = START, {}, observation.exchanges
        if observation.shortcut and (exchanges := exchanges[observation.shortcut.first_exchange :]):
            source = self._usual_sources.get((exchanges[0].session, exchanges[0].leg), START)
        for leg, sent, received, _, outcome, verdict, session in exchanges[:_MOST_EXCHANGES]:
            if outcome is _SUCCEEDED and not observation.shortcut:
                self._usual_sources.setdefault((session, leg), source)
            (session, leg), classifier = self._kinds.get((session, leg), self._greeting)
            if verdict and verdict.reason:  # a plugin has read further than the start of the reply
                state = classifier.name_reason(verdict.reason)
            elif received:
                state = classifier.name(received, sent)
            else:
                state = _SILENCE if outcome is Outcome.UNANSWERED else _CLOSED
            transitions[source, session, leg, state] = True
            source = state
        if self._exit_is_reply:
            (session, leg), classifier = self._greeting
            status = observation.target.exit_status
            transitions[source, session, leg, classifier.name(status.manner.encode(), b"") if status else _SILENCE] = (
                True
            )
        return transitions


def _state_of(way: Hashable) -> str:
    _, state = cast(_Way, way)
    return state


def _kind(index: int, leg: Leg) -> Hashable:
    """Legs in the same place of several sessions count as one, unless they begin with another keyword or type."""
    opening = next(iter(leaves(leg.tokens)), None)
    is_telling = opening and not opening.rule and (opening.is_text or len(opening.data) == 1)
    return index, leg.sender, leg.name or (opening.data[:16] if opening and is_telling else None)
