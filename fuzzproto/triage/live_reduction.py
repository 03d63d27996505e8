"""Runs the reducer against the live target, keeping the same failure."""

import math
import time
from contextlib import suppress
from typing import NamedTuple

from fuzzproto.execute.executor import TargetLost
from fuzzproto.mutate.reduce.reducer import Cases, Reducer
from fuzzproto.mutate.reduce.search import run_search
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.session.case import clean_case
from fuzzproto.triage.confidence import tries_for
from fuzzproto.triage.experiments import CauseFacts, SizeLimit, cause_facts
from fuzzproto.triage.repetition import as_repetition
from fuzzproto.triage.replayer import LONG_WAIT, Replayer, ReplayOptions, Reproducer
from fuzzproto.triage.signature import look_alike, on_one_path, signature

_FAILURES = 5  # the replays that measure a failure's rate go on until so many have failed
_MOST_REPLAYS, _STEADY_REPLAYS = 100, 3
_REPLAY_SECONDS, _INTERMITTENT_SECONDS = 1.0, 3.0
_QUICK_TRIES, _MOST_TRIES = 8, 40
_MOST_PASSES = 4
_EXPERIMENT_RESTARTS = 20
_MISSED = 0.05  # the chance that all the tries of a race pass
_CLEAR_SPIKE = 1.5  # times the limit; one cut down to the limit itself would come and go


class Recurrence(NamedTuple):
    failed: int
    replays: int

    @property
    def tries(self) -> int:
        if self.failed == self.replays:
            return 1
        return min(_MOST_TRIES, tries_for(self.failed / self.replays, _MISSED))


class Minimised(NamedTuple):
    reproducer: Reproducer
    is_minimal: bool
    facts: CauseFacts = CauseFacts()


class _OutOfTime(Exception):
    pass


def _replay_of(replayer: Replayer, reproducer: Reproducer) -> ReplayOptions:
    failure = reproducer.failure
    unseen = not replayer.executor.sees_process or failure.kind is FailureKind.HANG or bool(failure.lag)
    return ReplayOptions(failure.kind, reproducer.wait, probe=unseen)


def recurrence(replayer: Replayer, reproducer: Reproducer) -> Recurrence:
    """The reproducer itself counts as the first replay. Hangs and slow restarts get no more."""
    failed = replays = 1
    started = time.monotonic() - replayer.executor.restart_seconds  # the next replay has to fit too
    is_cheap = reproducer.failure.kind not in (FailureKind.HANG, FailureKind.CPU, FailureKind.LEAK)
    while is_cheap and failed < _FAILURES and replays < _MOST_REPLAYS:
        if time.monotonic() - started >= (_REPLAY_SECONDS if failed == replays else _INTERMITTENT_SECONDS):
            break
        again = replayer.reproduce(reproducer.cases, _replay_of(replayer, reproducer))
        if replayer.out_of_time():
            break
        if again and look_alike(again.failure, reproducer.failure):
            failed += 1
        replays += 1
    return Recurrence(failed, replays)


def is_steady(replayer: Replayer, reproducer: Reproducer) -> bool:
    """Whether it comes back each time. A late or lost reply can pass for such a failure once."""
    replays = (replayer.reproduce(reproducer.cases, _replay_of(replayer, reproducer)) for _ in range(_STEADY_REPLAYS))
    return all(again and look_alike(again.failure, reproducer.failure) for again in replays)


def minimise(replayer: Replayer, reproducer: Reproducer, tries: int, deadline: float) -> Minimised:
    """Most steps are taken in a first pass with few tries. Further passes take those that it missed by bad luck."""
    reduction = _Reduction(replayer, reproducer, deadline)
    with suppress(TargetLost, _OutOfTime):
        if repeated := reduction.as_repetition():
            return Minimised(repeated, True)
        reduction.allow_for_timer()
        if tries > _QUICK_TRIES:
            reduction.reduce(_QUICK_TRIES, check_tries=2 * tries)
        for _ in range(_MOST_PASSES):
            if not reduction.reduce(tries, check_tries=2 * tries):
                return Minimised(reduction.best, False)
            facts = reduction.facts()
            if facts.size is not SizeLimit.NOT_REACHED:
                return Minimised(reduction.best, True, facts)
            tries = min(2 * _MOST_TRIES, 4 * tries)
        return Minimised(reduction.best, True)
    return Minimised(reduction.so_far, False)


def with_fewer_edits(replayer: Replayer, reproducer: Reproducer) -> Reproducer:
    """Often enough to compare causes, in a few replays."""
    how = _replay_of(replayer, reproducer)._replace(short_timeout=reproducer.failure.kind is FailureKind.LEAK)
    trial = _SameFailure(replayer, reproducer, how, 1, math.inf)
    with suppress(TargetLost, _OutOfTime):
        run_search(Reducer(reproducer.cases, replayer.flat_legs).drop_edits(), trial.fails)
    return trial.reproducer


def _timer_delay(replayer: Replayer, reproducer: Reproducer) -> float:
    """Long enough for a failure that comes by itself, when the later cases only passed the time; else zero."""
    replayer.executor.recover()
    started = time.monotonic()
    again = replayer.reproduce(
        reproducer.cases[:-1], ReplayOptions(reproducer.failure.kind, LONG_WAIT, probe=False, short_timeout=True)
    )
    return min(LONG_WAIT, 1.5 * (time.monotonic() - started)) if again and again.wait else 0.0


class _Reduction:
    def __init__(self, replayer: Replayer, original: Reproducer, deadline: float) -> None:
        self._replayer, self._original, self._deadline = replayer, original, deadline
        self._how = _replay_of(replayer, original)
        self._clean = replayer.executor.profile.recording.clean
        self._compares_stacks = False
        self._trial: _SameFailure | None = None  # of a pass that is under way
        self.best = original  # known to fail with the original's stack

    @property
    def so_far(self) -> Reproducer:
        trial = self._trial
        return trial.reproducer if trial and not trial.reproducer.failure.provisional else self.best

    def as_repetition(self) -> Reproducer | None:
        trial = _SameFailure(self._replayer, self._original, self._how._replace(debug=True), 1, self._deadline)
        clean = clean_case(self._original.cases[-1].session, self._clean[self._original.cases[-1].session])
        return trial.reproducer if as_repetition(self._original.cases, clean, trial.cases_needed) else None

    def allow_for_timer(self) -> None:
        if len(self._original.cases) > 1 and (delay := _timer_delay(self._replayer, self._original)):
            self._how = self._how._replace(wait=delay)

    def reduce(self, tries: int, check_tries: int) -> bool:
        """Compares failures the quick way first. Only if that has led to another bug does it pay for every stack."""
        self._trial = _SameFailure(self._replayer, self._original, self._options, tries, self._deadline)
        self._trial.reproducer = self.best
        reducer = Reducer(self.best.cases, self._replayer.flat_legs)
        run_search(reducer.reduce(), self._trial.fails)
        check = _SameFailure(self._replayer, self._original, self._how._replace(debug=True), check_tries, math.inf)
        is_unchanged = reducer.best == self.best.cases
        is_the_same = is_unchanged or check.fails(reducer.best)
        self._trial = None
        if is_the_same:
            self.best = self.best if is_unchanged else check.reproducer
            return True
        if self._compares_stacks:
            return False
        self._compares_stacks = True
        return self.reduce(tries, check_tries)

    def facts(self) -> CauseFacts:
        if self._original.failure.kind is FailureKind.LEAK:  # each of the many replays would take long
            return CauseFacts()
        executor = self._replayer.executor
        deadline = self._deadline + _EXPERIMENT_RESTARTS * executor.restart_seconds
        trial = _SameFailure(self._replayer, self._original, self._options, 1, deadline)
        is_spike = bool(self._original.failure.excess)
        return cause_facts(self.best.cases, executor.profile.recording, trial.fails, trial.fails_anyhow, is_spike)

    @property
    def _options(self) -> ReplayOptions:
        if self._compares_stacks:
            return self._how._replace(debug=True)
        # What one case shows by itself, and the target survives, needs a fresh target only for the last check.
        failure = self._original.failure
        is_repeatable = bool(failure.evidence) and not failure.kind.needs_restart and len(self.best.cases) == 1
        return self._how._replace(short_timeout=True, fresh=not is_repeatable or failure.self_evident)


class _SameFailure:
    def __init__(
        self, replayer: Replayer, original: Reproducer, how: ReplayOptions, tries: int, deadline: float
    ) -> None:
        self._replayer, self._original, self._how = replayer, original, how
        self._tries, self._deadline = tries, deadline
        self.reproducer = original  # of the last cases that failed

    def fails(self, cases: Cases) -> bool:
        for _ in range(self._tries):
            reproducer = self._replay(cases)
            if reproducer and self._is_the_same(reproducer) and len(reproducer.cases) <= len(cases):
                self.reproducer = reproducer._replace(cases=cases, stack=reproducer.stack or self._original.stack)
                return True
        return False

    def cases_needed(self, cases: Cases) -> int | None:
        """After how many of them one replay fails."""
        reproducer = self._replay(cases)
        if not reproducer or not self._is_the_same(reproducer):
            return None
        self.reproducer = reproducer
        return len(reproducer.cases)

    def fails_anyhow(self, cases: Cases) -> bool:
        """Whether one replay gives any failure of the original's kind."""
        reproducer = self._replay(cases)
        return reproducer is not None and reproducer.failure.kind is self._original.failure.kind

    def _replay(self, cases: Cases) -> Reproducer | None:
        reproducer = self._replayer.reproduce(cases, self._how)
        if self._replayer.out_of_time() or time.monotonic() > self._deadline:
            raise _OutOfTime
        return reproducer

    def _is_the_same(self, reproducer: Reproducer) -> bool:
        failure, original = reproducer.failure, self._original.failure
        if not look_alike(failure, original) or failure.excess < min(_CLEAR_SPIKE, 0.8 * original.excess):
            return False
        if not self._how.debug:
            return True
        if failure.kind is FailureKind.HANG:
            return on_one_path(reproducer.stack, self._original.stack)
        ours, theirs = (signature(each.failure, each.stack, each.cases) for each in (reproducer, self._original))
        return ours.key == theirs.key or (ours.corrupt and theirs.corrupt)
