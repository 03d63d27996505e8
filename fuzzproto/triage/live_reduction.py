"""Runs the reducer against the live target, keeping the same failure."""

import math
import time
from contextlib import suppress
from typing import NamedTuple

from fuzzproto.execute.executor import TargetLost
from fuzzproto.mutate.reduce.reducer import Cases, Reducer
from fuzzproto.mutate.reduce.search import run_search
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.triage.replayer import LONG_WAIT, Replayer, ReplayOptions, Reproducer
from fuzzproto.triage.signature import look_alike, on_one_path, signature

_REPLAYS = 5
_REPLAY_SECONDS = 1.0
_MOST_TRIES = 8
_MISSED = 0.05  # the chance that all the tries of a race pass
_CLEAR_SPIKE = 1.5  # times the limit; one cut down to the limit itself would come and go


class Recurrence(NamedTuple):
    failed: int
    replays: int

    @property
    def tries(self) -> int:
        if self.failed == self.replays:
            return 1
        return min(_MOST_TRIES, math.ceil(math.log(_MISSED) / math.log(1 - self.failed / self.replays)))


class Minimised(NamedTuple):
    reproducer: Reproducer
    is_minimal: bool
    open_ended: bool | None = None


class _OutOfTime(Exception):
    pass


def _replay_of(replayer: Replayer, reproducer: Reproducer) -> ReplayOptions:
    failure = reproducer.failure
    unseen = not replayer.executor.sees_process or failure.kind is FailureKind.HANG or bool(failure.lag)
    return ReplayOptions(failure.kind, reproducer.wait, probe=unseen)


def recurrence(replayer: Replayer, reproducer: Reproducer) -> Recurrence:
    """The reproducer itself counts as the first replay. Hangs and slow restarts get no more."""
    failed = replays = 1
    deadline = time.monotonic() + _REPLAY_SECONDS - replayer.executor.restart_seconds
    is_cheap = reproducer.failure.kind not in (FailureKind.HANG, FailureKind.CPU)
    while is_cheap and replays < _REPLAYS and time.monotonic() < deadline:
        again = replayer.reproduce(reproducer.cases, _replay_of(replayer, reproducer))
        if replayer.out_of_time():
            break
        if again and look_alike(again.failure, reproducer.failure):
            failed += 1
        replays += 1
    return Recurrence(failed, replays)


def minimise(replayer: Replayer, reproducer: Reproducer, tries: int, deadline: float) -> Minimised:
    """Compares failures the quick way first. Only if that has led to another bug does it pay for every stack."""
    trial = None
    with suppress(TargetLost, _OutOfTime):
        how = _replay_of(replayer, reproducer)
        if len(reproducer.cases) > 1 and (delay := _timer_delay(replayer, reproducer)):
            how = how._replace(wait=delay)
        exact = how._replace(debug=True)
        for way in (how._replace(short_timeout=True), exact):
            trial = _SameFailure(replayer, reproducer, way, tries, deadline)
            reducer = Reducer(reproducer.cases, replayer.flat_legs)
            run_search(reducer.reduce(), trial.fails)
            check = _SameFailure(replayer, reproducer, exact, max(2, tries), math.inf)
            if reducer.best == reproducer.cases or check.fails(reducer.best):
                larger = reducer.larger()
                return Minimised(check.reproducer, True, None if larger is None else trial.fails(larger))
            trial = None
    return Minimised(trial.reproducer if trial and not trial.reproducer.failure.provisional else reproducer, False)


def with_fewer_edits(replayer: Replayer, reproducer: Reproducer) -> Reproducer:
    """Often enough to compare causes, in a few replays."""
    trial = _SameFailure(replayer, reproducer, _replay_of(replayer, reproducer), 1, math.inf)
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


class _SameFailure:
    def __init__(
        self, replayer: Replayer, original: Reproducer, how: ReplayOptions, tries: int, deadline: float
    ) -> None:
        self._replayer, self._original, self._how = replayer, original, how
        self._tries, self._deadline = tries, deadline
        self.reproducer = original  # of the last cases that failed

    def fails(self, cases: Cases) -> bool:
        for _ in range(self._tries):
            reproducer = self._replayer.reproduce(cases, self._how)
            if self._replayer.out_of_time() or time.monotonic() > self._deadline:
                raise _OutOfTime
            if reproducer and self._is_the_same(reproducer) and len(reproducer.cases) <= len(cases):
                self.reproducer = reproducer._replace(cases=cases, stack=reproducer.stack or self._original.stack)
                return True
        return False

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
