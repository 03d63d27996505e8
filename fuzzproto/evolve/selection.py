"""Decides which cases are kept: those that reach something new, and do so again."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

from fuzzproto.evolve.trim import Trimmer
from fuzzproto.execute.instruments import Reading
from fuzzproto.feedback.base import Sense, Sighting
from fuzzproto.session.case import Case

REPLAY, TRIM = "replay", "trim"
_REPLAYS = 3
_TRIMS = {True: 32, False: 6}  # trials, by whether the case is a major gain
_MOST_DOUBTS = 3  # times that a feature fails to come back, before it counts as unstable
_MOST_WAITING = 64

Play = Callable[[Case], Sighting | None]  # None if it failed, or was not played
_Features = list[set[Hashable]]  # for each sense


class Kept(NamedTuple):
    case: Case
    places: int
    visits: Callable[[], int]
    reached: frozenset[int] = frozenset()  # the first sense's places


class Selection:
    def __init__(self, senses: Sequence[Sense]) -> None:
        self._senses = senses
        self.waiting: deque[tuple[Sequence[Case], Sighting]] = deque(maxlen=_MOST_WAITING)
        self._doubts: Counter[Hashable] = Counter()

    def survey(self, cases: Sequence[Case], sighting: Sighting, is_candidate: bool = True) -> None:
        if any([sense.survey(sighting) for sense in self._senses]) and is_candidate:  # noqa: C419
            self.waiting.append((cases, sighting))

    def disregard(self, sighting: Sighting) -> frozenset[int]:
        """Returns the places in it."""
        return self._claim([sense.survey(sighting) for sense in self._senses])

    def take_on_trust(self) -> Kept | None:
        """For a case that cannot be played again at will."""
        (case, *_), sighting = self.waiting.popleft()
        return self._keep(case, self._unclaimed(sighting))

    def examine_next(self, play: Play, trim: bool = True) -> Kept | None:
        cases, first = self.waiting.popleft()
        if not any(self._unclaimed(first)):
            return None
        if len(cases) > 1:
            self._single_out(cases, first, play)
            return None
        case, steady = cases[0], self._steady(cases[0], first, play)
        if any(steady) and trim:
            is_major = any(any(map(sense.is_major, own)) for sense, own in zip(self._senses, steady, strict=True))
            case = Trimmer(case, partial(self._reaches, steady, first.is_pinpoint, play), _TRIMS[is_major]).trim()
        return self._keep(case, steady)

    def _single_out(self, crowd: Sequence[Case], sighting: Sighting, play: Play) -> None:
        """Plays a crowd's cases alone until all that was new is explained, first those that got a new reply."""
        unexplained = self._unclaimed(sighting)
        replied = [any(self._unclaimed(Sighting([own], Reading()))) for own in sighting.conversations]
        for _, case in sorted(zip(replied, crowd, strict=True), key=lambda pair: not pair[0]):
            if any(unexplained) and (alone := self._replayed(case, REPLAY, sighting.is_pinpoint, play)):
                found = self._unclaimed(alone)
                if any(found):
                    self.waiting.append(([case], alone))
                unexplained = [ours - theirs for ours, theirs in zip(unexplained, found, strict=True)]
        self._doubt(unexplained)

    def _steady(self, case: Case, first: Sighting, play: Play) -> _Features:
        """Plays it again, and more often while that still teaches what varies."""
        steady: _Features = []
        for _ in range(_REPLAYS):
            if not (again := self._replayed(case, REPLAY, first.is_pinpoint, play)):
                return []
            for sense in self._senses:
                sense.compare(first, again)
            before, now = self._unclaimed(first), self._unclaimed(again)
            steady = [ours & theirs for ours, theirs in zip(before, now, strict=True)]
            if steady == before or not any(now) or first.conversations == again.conversations:
                break
            first = again
        self._doubt([ours - kept for ours, kept in zip(before, steady, strict=True)])
        return steady

    def _reaches(self, wanted: _Features, is_pinpoint: bool, play: Play, case: Case) -> bool:
        if not (sighting := self._replayed(case, TRIM, is_pinpoint, play)):
            return False
        found = self._unclaimed(sighting._replace(is_pinpoint=False))
        if any(theirs - ours for ours, theirs in zip(wanted, found, strict=True)):
            self.waiting.append(([case._replace(heuristic=TRIM)], sighting._replace(is_pinpoint=False)))
        return all(ours <= theirs for ours, theirs in zip(wanted, self._unclaimed(sighting), strict=True))

    def _replayed(self, case: Case, why: str, is_pinpoint: bool, play: Play) -> Sighting | None:
        sighting = play(case._replace(heuristic=why, planned=None, rules=()))
        return sighting and sighting._replace(is_pinpoint=is_pinpoint)

    def _unclaimed(self, sighting: Sighting) -> _Features:
        return [sense.unclaimed(sighting) for sense in self._senses]

    def _doubt(self, features: _Features) -> None:
        for sense, own in zip(self._senses, features, strict=True):
            self._doubts.update(own)
            sense.distrust([feature for feature in own if self._doubts[feature] >= _MOST_DOUBTS])

    def _keep(self, case: Case, features: _Features) -> Kept | None:
        if not any(features):
            return None
        claimed = [(sense, feature) for sense, own in zip(self._senses, features, strict=True) for feature in own]
        major = [(sense, feature) for sense, feature in claimed if sense.is_major(feature)]
        sense, rarest = min(major or claimed, key=lambda each: (each[0].visits(each[1]), repr(each[1])))
        return Kept(case, len(major), partial(sense.visits, rarest), self._claim(features))

    def _claim(self, features: _Features) -> frozenset[int]:
        for sense, own in zip(self._senses, features, strict=True):
            sense.claim(own)
        return frozenset(map(self._senses[0].place, features[0]) if features else ())
