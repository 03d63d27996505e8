"""Runs the reducer against the live target, keeping the same failure."""

import math
import time
from contextlib import suppress
from typing import NamedTuple

from fuzzproto.execute.executor import Executor
from fuzzproto.execute.failure import FailureKind, TargetLost
from fuzzproto.triage.blame import LONG_WAIT, Proof, Replay, provoke
from fuzzproto.triage.reduce import Cases, Reducer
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
    proof: Proof
    is_minimal: bool
    open_ended: bool | None = None


class _OutOfTime(Exception):
    pass


def _replay_of(executor: Executor, proof: Proof) -> Replay:
    failure = proof.failure
    unseen = executor.harness.process is None or failure.kind is FailureKind.HANG or bool(failure.lag)
    return Replay(failure.kind, proof.wait, probe=unseen)


def recurrence(executor: Executor, proof: Proof) -> Recurrence:
    """The proof itself counts as the first replay. Hangs and slow restarts get no more."""
    failed = replays = 1
    deadline = time.monotonic() + _REPLAY_SECONDS - executor.restart_seconds
    is_cheap = proof.failure.kind not in (FailureKind.HANG, FailureKind.CPU)
    while is_cheap and replays < _REPLAYS and time.monotonic() < deadline:
        again = provoke(executor, proof.cases, _replay_of(executor, proof))
        if executor.out_of_time():
            break
        failed += bool(again and look_alike(again.failure, proof.failure))
        replays += 1
    return Recurrence(failed, replays)


def minimise(executor: Executor, proof: Proof, tries: int, deadline: float) -> Minimised:
    """Compares failures the quick way first. Only if that has led to another bug does it pay for every stack."""
    trial = None
    with suppress(TargetLost, _OutOfTime):
        how = _replay_of(executor, proof)
        if len(proof.cases) > 1 and (delay := _timer_delay(executor, proof)):
            how = how._replace(wait=delay)
        exact = how._replace(debug=True)
        for way in (how._replace(brief=True), exact):
            trial = _Trial(executor, proof, way, tries, deadline)
            reducer = Reducer(proof.cases, executor.harness.recording.flat_legs, trial.fails)
            reducer.reduce()
            check = _Trial(executor, proof, exact, max(2, tries), math.inf)
            if reducer.best == proof.cases or check.fails(reducer.best):
                larger = reducer.larger()
                return Minimised(check.proof, True, None if larger is None else trial.fails(larger))
            trial = None
    return Minimised(trial.proof if trial and not trial.proof.failure.provisional else proof, False)


def with_fewer_edits(executor: Executor, proof: Proof) -> Proof:
    """Often enough to compare causes, in a few replays."""
    trial = _Trial(executor, proof, _replay_of(executor, proof), 1, math.inf)
    with suppress(TargetLost, _OutOfTime):
        Reducer(proof.cases, executor.harness.recording.flat_legs, trial.fails).drop_edits()
    return trial.proof


def _timer_delay(executor: Executor, proof: Proof) -> float:
    """Long enough for a failure that comes by itself, when the later cases only passed the time; else zero."""
    executor.recover()
    started = time.monotonic()
    again = provoke(executor, proof.cases[:-1], Replay(proof.failure.kind, LONG_WAIT, probe=False, brief=True))
    return min(LONG_WAIT, 1.5 * (time.monotonic() - started)) if again and again.wait else 0.0


class _Trial:
    def __init__(self, executor: Executor, original: Proof, how: Replay, tries: int, deadline: float) -> None:
        self._executor, self._original, self._how, self._tries, self._deadline = (
            executor,
            original,
            how,
            tries,
            deadline,
        )
        self.proof = original  # of the last cases that failed

    def fails(self, cases: Cases) -> bool:
        for _ in range(self._tries):
            proof = provoke(self._executor, cases, self._how)
            if self._executor.out_of_time() or time.monotonic() > self._deadline:
                raise _OutOfTime
            if proof and self._is_the_same(proof) and len(proof.cases) <= len(cases):
                self.proof = proof._replace(cases=cases, stack=proof.stack or self._original.stack)
                return True
        return False

    def _is_the_same(self, proof: Proof) -> bool:
        failure, original = proof.failure, self._original.failure
        if not look_alike(failure, original) or failure.excess < min(_CLEAR_SPIKE, 0.8 * original.excess):
            return False
        if not self._how.debug:
            return True
        if failure.kind is FailureKind.HANG:
            return on_one_path(proof.stack, self._original.stack)
        ours, theirs = (signature(each.failure, each.stack, each.cases) for each in (proof, self._original))
        return ours.key == theirs.key or (ours.corrupt and theirs.corrupt)
