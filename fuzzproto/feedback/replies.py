"""States learned from replies. A feature is a way into a state: from another state, or by a kind of leg."""

import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import cast

from fuzzproto.feedback.base import Sense, Sighting
from fuzzproto.feedback.response_classifier import ResponseClassifier
from fuzzproto.replay.player import GREETING, Exchange, Outcome
from fuzzproto.session.model import Leg, Session, leaves
from fuzzproto.store.records import START, Transition

_SILENCE, _CLOSED = "(silence)", "(closed)"
_MOST_STATES, _MOST_WAYS, _MOST_TRANSITIONS = 250, 2000, 10_000
_MOST_EXCHANGES = 32  # of one connection

_Transition = tuple[str, int, int, str]  # quicker to make than a `Transition`, and equal to it
_Way = tuple[str | tuple[int, int], str]


class Replies(Sense):
    def __init__(self, sessions: Sequence[Session], values_ways: bool) -> None:
        """Unless it `values_ways`, only a new state counts. Coverage tells better whether a new way matters."""
        self._values_ways = values_ways
        first: dict[Hashable, tuple[tuple[int, int], ResponseClassifier]] = {}
        self._kinds = {
            (number, index): first.setdefault(_kind(index, leg), ((number, index), ResponseClassifier()))
            for number, session in enumerate(sessions)
            for index, leg in enumerate(session.legs)
        }
        self._greeting = ((0, GREETING), ResponseClassifier())
        self._ways: set[_Way] = set()  # claimed
        self._states = {START}
        self._visits: Counter[_Transition] = Counter()  # of those whose ways are both claimed
        self._told: Counter[_Transition] = Counter()
        self._arrivals: Counter[str] = Counter()  # at each state, as of the last news

    def survey(self, sighting: Sighting) -> set[Hashable]:
        visits, new = self._visits, set()
        for exchanges in sighting.conversations:
            for transition in self._transitions(exchanges):
                if transition in visits:
                    visits[transition] += 1
                elif ways := self._unclaimed_ways(transition):
                    new |= ways
                elif len(visits) < _MOST_TRANSITIONS and {transition[0], transition[3]} <= self._states:
                    visits[transition] = 1
        return new

    def unclaimed(self, sighting: Sighting) -> set[Hashable]:
        transitions = (each for exchanges in sighting.conversations for each in self._transitions(exchanges))
        return {way for transition in transitions for way in self._unclaimed_ways(transition)}

    def claim(self, features: Iterable[Hashable]) -> None:
        for way in cast(Iterable[_Way], features):
            self._ways.add(way)
            self._states.add(way[1])

    def compare(self, first: Sighting, again: Sighting) -> None:
        for one, other in zip(first.conversations[0], again.conversations[0], strict=False):
            if one.leg == other.leg and one.received != other.received:
                self._kinds.get((one.session, one.leg), self._greeting)[1].compare(one.received, other.received)

    def is_major(self, feature: Hashable) -> bool:
        return cast(_Way, feature)[1] not in self._states

    def place(self, feature: Hashable) -> int:
        return zlib.crc32(cast(_Way, feature)[1].encode(errors="replace"))

    def visits(self, feature: Hashable) -> int:
        return self._arrivals[cast(_Way, feature)[1]]

    def news(self) -> Counter[Transition]:
        """The cases that have made each transition since the last call."""
        news, self._told = self._visits - self._told, self._visits.copy()
        for transition, cases in news.items():
            self._arrivals[transition[3]] += cases
        return Counter({Transition(*transition): cases for transition, cases in news.items()})

    def _unclaimed_ways(self, transition: _Transition) -> set[Hashable]:
        source, session, leg, state = transition
        has_room = len(self._states) < _MOST_STATES or {source, state} <= self._states
        if not has_room or len(self._ways) >= _MOST_WAYS or (state in self._states and not self._values_ways):
            return set()
        return {way for way in ((source, state), ((session, leg), state)) if way not in self._ways}

    def _transitions(self, exchanges: Sequence[Exchange]) -> Iterable[_Transition]:
        """Each once, in order."""
        source, transitions = START, {}
        for leg, sent, received, _, outcome, _, session in exchanges[:_MOST_EXCHANGES]:
            (session, leg), masks = self._kinds.get((session, leg), self._greeting)
            state = masks.name(received, sent) if received else _SILENCE if outcome is Outcome.UNANSWERED else _CLOSED
            transitions[source, session, leg, state] = True
            source = state
        return transitions


def _kind(index: int, leg: Leg) -> Hashable:
    """Legs in the same place of several sessions count as one, unless they begin with another keyword or type."""
    opening = next(iter(leaves(leg.tokens)), None)
    is_telling = opening and not opening.rule and (opening.is_text or len(opening.data) == 1)
    return index, leg.sender, leg.name or (opening.data[:16] if opening and is_telling else None)
