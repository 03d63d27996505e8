"""Decides which cases the corpus keeps: those that reach something new, and do so again. It trims them first."""

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from statistics import mean
from typing import NamedTuple

from fuzzproto.execute.observation import CoverageSample, Observation, Steps
from fuzzproto.feedback.base import Feedback, Trace
from fuzzproto.mutate.index import focus_of
from fuzzproto.mutate.reduce.reducer import Reducer
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.refusals import is_denial, is_error
from fuzzproto.session.case import Case, case_key
from fuzzproto.stages.base import SequentialStage, Stage, StageContext
from fuzzproto.stages.corpus import CorpusEntry, Provenance
from fuzzproto.stages.discovery_buffer import NewCoverage
from fuzzproto.stages.known_cases import recorded_cases

_REPLAY, _TRIM = "replay", "trim"  # labels
_REPLAYS = 3
_TRIMS_IF_MAJOR, _TRIMS = 32, 6
_MOST_DOUBTS = 3  # times that a feature fails to come back, before it counts as unstable
_MOST_WAITING = 64
# Of the time that cases take, and seconds on top. Past that, a case is kept untrimmed, or on first sight.
_TRIM_SHARE, _REPLAY_SHARE, _CREDIT = 0.06, 0.25, 0.1
_BYTES_PER_CASE = 4096  # cost as much as one more case

_Features = list[set[Hashable]]  # for each feedback


class _Candidate(NamedTuple):
    cases: Sequence[Case]  # several if they were played as a batch
    trace: Trace
    stage: Stage  # that made them


class CorpusAdmission(SequentialStage):
    def __init__(self, context: StageContext, feedbacks: Sequence[Feedback], can_replay: bool) -> None:
        """Without `can_replay`, a case is kept on first sight."""
        self._context, self._feedbacks, self._can_replay = context, feedbacks, can_replay
        self._waiting: deque[_Candidate] = deque(maxlen=_MOST_WAITING)
        self._seconds = 0.0  # of all cases
        self._spent = {_REPLAY: 0.0, _TRIM: 0.0}
        self._doubts: Counter[Hashable] = Counter()
        self._admitted: list[tuple[CorpusEntry, Stage]] = []
        self._longest = max(map(len, context.plan.seeds.connections))
        self._usual_cost = mean(map(self._cost, recorded_cases(context.plan)))
        start_up = Trace((), context.instrumentation.start_up, is_pinpoint=True)
        points = self._claim([feedback.survey(start_up) for feedback in feedbacks])
        context.discoveries.add_coverage(NewCoverage(None, points))

    def survey(
        self, cases: Sequence[Case], observations: Sequence[Observation], stage: Stage, is_candidate: bool
    ) -> None:
        """Is shown all cases that the target has survived. These were played at the same time."""
        trace = self._trace(cases, observations, stage.is_pinpoint)
        self._seconds += observations[0].seconds * len(observations)
        is_new = any([feedback.survey(trace) for feedback in self._feedbacks])  # noqa: C419  # each has to count it
        # What a failed call leads to cannot be built on: each change would shift the count of calls.
        if is_new and is_candidate and not cases[0].fault:
            self._waiting.append(_Candidate(cases, trace, stage))

    def admit_on_trust(self, case: Case, stage: Stage, seconds: float) -> None:
        self._admit(CorpusEntry(case, lambda: 0, 1), stage, NewCoverage(case, frozenset(), seconds=seconds))

    def take_admitted(self) -> Sequence[tuple[CorpusEntry, Stage]]:
        """The entries since the last call, each with the stage that made it."""
        if not self._admitted:
            return ()
        admitted, self._admitted = self._admitted, []
        return admitted

    def next_work(self) -> Steps[None] | None:
        return self._examine(self._waiting.popleft()) if self._waiting else None

    def _examine(self, candidate: _Candidate) -> Steps[None]:
        case, features = candidate.cases[0], self._unclaimed(candidate.trace)
        if not any(features):
            return
        if len(candidate.cases) > 1:
            yield from self._single_out(candidate, features)
            return
        if self._can_replay and self._has_time(_REPLAY, _REPLAY_SHARE):
            features = yield from self._stable_features(case, candidate.trace)
            if any(features) and candidate.stage.provenance is Provenance.MUTATED:
                case = yield from self._trimmed(candidate, features)
        elif self._can_replay and not self._major(features):  # a later case will reach as much
            return
        if any(features):
            self._keep(case, features, candidate)

    def _single_out(self, batch: _Candidate, unexplained: _Features) -> Steps[None]:
        """Plays a batch's cases alone until all that was new is explained, first those that got a new reply."""
        has_news = [any(self._unclaimed(Trace([each], CoverageSample()))) for each in batch.trace.observations]
        for at in sorted(range(len(batch.cases)), key=lambda at: not has_news[at]):
            case = batch.cases[at]
            if any(unexplained) and (alone := (yield from self._replay(case, _REPLAY, batch.trace.is_pinpoint))):
                found = self._unclaimed(alone)
                if any(found):
                    self._waiting.append(_Candidate([case], alone, batch.stage))
                unexplained = [ours - theirs for ours, theirs in zip(unexplained, found, strict=True)]
        self._doubt(unexplained)

    def _stable_features(self, case: Case, first: Trace) -> Steps[_Features]:
        """Plays it again, and more often while that still teaches what varies."""
        stable: _Features = []
        for _ in range(_REPLAYS):
            if not (again := (yield from self._replay(case, _REPLAY, first.is_pinpoint))):
                return []
            for feedback in self._feedbacks:
                feedback.compare(first, again)
            before, now = self._unclaimed(first), self._unclaimed(again)
            stable = [ours & theirs for ours, theirs in zip(before, now, strict=True)]
            if stable == before or not any(now) or first.observations[0].exchanges == again.observations[0].exchanges:
                break
            first = again
        self._doubt([ours - kept for ours, kept in zip(before, stable, strict=True)])
        return stable

    def _trimmed(self, candidate: _Candidate, wanted: _Features) -> Steps[Case]:
        reducer = Reducer(candidate.cases, self._context.index.flat_legs)
        search = reducer.trim()
        with suppress(StopIteration):
            (trial,) = next(search)
            is_major = bool(self._major(wanted))
            for _ in range(_TRIMS_IF_MAJOR if is_major else _TRIMS):
                if not self._has_time(_TRIM, _TRIM_SHARE if is_major else _TRIM_SHARE / 2):
                    break
                (trial,) = search.send((yield from self._still_reaches(trial, wanted, candidate)))
        return reducer.best[0]

    def _still_reaches(self, trial: Case, wanted: _Features, candidate: _Candidate) -> Steps[bool]:
        """A trial that reaches something else becomes a candidate itself."""
        if not (trace := (yield from self._replay(trial, _TRIM, is_pinpoint=False))):
            return False
        if any(theirs - ours for ours, theirs in zip(wanted, self._unclaimed(trace), strict=True)):
            self._waiting.append(_Candidate([trial._replace(heuristic=_TRIM, family="")], trace, candidate.stage))
        found = self._unclaimed(trace._replace(is_pinpoint=candidate.trace.is_pinpoint))
        return all(ours <= theirs for ours, theirs in zip(wanted, found, strict=True))

    def _replay(self, case: Case, label: str, is_pinpoint: bool) -> Steps[Trace | None]:
        observation = yield case._replace(heuristic=label, family=label, planned=None, rules=(), is_required=False)
        if not observation:
            return None
        self._spent[label] += observation.seconds
        return self._trace([case], [observation], is_pinpoint)

    def _has_time(self, label: str, share: float) -> bool:
        return self._spent[label] <= _CREDIT + share * self._seconds

    def _trace(self, cases: Sequence[Case], observations: Sequence[Observation], is_pinpoint: bool) -> Trace:
        case = cases[0]
        is_alone = len(cases) == 1 and len(case.connections) == 1 and not observations[0].shortcut
        has_counts = is_alone and sum([move.times + len(move.cuts) for move in case.moves]) <= self._longest
        return Trace(observations, observations[0].coverage, is_pinpoint, has_counts)

    def _unclaimed(self, trace: Trace) -> _Features:
        return [feedback.unclaimed(trace) for feedback in self._feedbacks]

    def _each(self, features: _Features) -> list[tuple[Feedback, Hashable]]:
        return [(feedback, each) for feedback, own in zip(self._feedbacks, features, strict=True) for each in own]

    def _major(self, features: _Features) -> list[tuple[Feedback, Hashable]]:
        return [(feedback, feature) for feedback, feature in self._each(features) if feedback.is_major(feature)]

    def _doubt(self, features: _Features) -> None:
        for feedback, own in zip(self._feedbacks, features, strict=True):
            self._doubts.update(own)
            feedback.distrust([feature for feature in own if self._doubts[feature] >= _MOST_DOUBTS])

    def _claim(self, features: _Features) -> frozenset[int]:
        """Returns the edges, blocks or states of the first feedback."""
        for feedback, own in zip(self._feedbacks, features, strict=True):
            feedback.claim(own)
        return frozenset(map(self._feedbacks[0].point, features[0]))

    def _keep(self, case: Case, features: _Features, candidate: _Candidate) -> None:
        def rarity(pair: tuple[Feedback, Hashable]) -> tuple[int, str]:
            feedback, feature = pair
            return feedback.visits(feature), repr(feature)

        major = self._major(features)
        feedback, rarest = min(major or self._each(features), key=rarity)
        coverage = NewCoverage(case, self._claim(features), seconds=candidate.trace.observations[0].seconds)
        visits = partial(feedback.visits, rarest)
        entry = CorpusEntry(case, visits, len(major), is_pinpoint=candidate.trace.is_pinpoint)
        entry.is_accepted = _is_accepted(candidate.cases[0], candidate.trace.observations[0])
        self._admit(entry, candidate.stage, coverage)

    def _admit(self, entry: CorpusEntry, stage: Stage, coverage: NewCoverage) -> None:
        context, provenance, case = self._context, stage.provenance, entry.case
        if not case.moves:  # there is nothing in it to change
            return
        entry.case, entry.provenance = case._replace(parent=case_key(case)), provenance
        entry.cost = max(0.5, self._cost(case) / self._usual_cost)
        context.corpus.add(entry)
        self._admitted.append((entry, stage))
        made = None if provenance is Provenance.RECORDED else case
        context.discoveries.add_coverage(coverage._replace(case=made, size=context.index.size(case)))
        if provenance in (Provenance.MUTATED, Provenance.OTHER_RUN):
            context.discoveries.add_kept(case)

    def _cost(self, case: Case) -> float:
        """From its size and not the clock, so that a seed gives the same choices under any load."""
        steps = sum((1 + len(move.cuts)) * move.times for moves in case.connections for move in moves)
        return len(case.connections) + steps + self._context.index.size(case) / _BYTES_PER_CASE


def _is_accepted(case: Case, observation: Observation) -> bool:
    leg = case.moves[focus_of(case).position].leg if case.moves else None
    own = next((each for each in reversed(observation.exchanges) if each.leg == leg), None)
    if any(is_denial(each.received) for each in observation.exchanges if each.outcome is Outcome.REJECTED):
        return False  # such as a user name that passes, and a password that then does not
    if own is None:
        return observation.outcome is Outcome.SUCCEEDED
    return own.outcome is Outcome.SUCCEEDED or (bool(own.received) and not own.verdict and not is_error(own.received))
