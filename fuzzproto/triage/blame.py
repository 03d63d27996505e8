"""Finds the cases that are to blame for a failure, by playing suspects again on a fresh target."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.execute.executor import Executor
from fuzzproto.execute.failure import Failure, FailureKind
from fuzzproto.process.target import Stack
from fuzzproto.replay.transcript import Transcript, TranscriptEntry
from fuzzproto.session.case import Case

LONG_WAIT = 1.0  # for a death that comes some time after its cause
_SHORT_WAIT = 0.05
_TRIED_SINGLY = 3
_MOST_SINGLY = 20
_SECOND_CHANCES = 4  # for a race


class Proof(NamedTuple):
    """These cases made a fresh target fail. `wait` is set if that showed only after the last."""

    failure: Failure
    cases: tuple[Case, ...]
    wait: float
    packets: Sequence[TranscriptEntry]
    stack: Stack


class Replay(NamedTuple):
    """How to play suspects again."""

    kind: FailureKind  # what to look for; a crash or hang also ends the replay
    wait: float = 0.0
    probe: bool = True  # ask afterwards whether the target still answers
    brief: bool = False  # do not wait a hang out
    debug: bool = False  # get the stack from gdb


def provoke(executor: Executor, cases: Sequence[Case], how: Replay) -> Proof | None:
    """The proof ends with the case at which the target failed."""
    harness = executor.harness
    executor.recover(how.debug)
    transcript = harness.transcript = Transcript(harness.recording.side)
    try:
        seen = next((seen for seen in _failures(executor, cases, how) if _counts(seen[0], how)), None)
    finally:
        harness.transcript = None
    if seen is None:
        return None
    failure = seen[0]
    stack = failure.stack or (executor.stack() if how.debug and failure.kind.is_fatal else ())
    return Proof(*seen, transcript.packets, stack)


def _counts(failure: Failure, how: Replay) -> bool:
    is_spike = bool(failure.excess) and how.kind is FailureKind.HANG  # what a hang is, if it ends after all
    return failure.kind is how.kind or failure.kind.is_fatal or is_spike


def _failures(
    executor: Executor, cases: Sequence[Case], how: Replay
) -> Iterator[tuple[Failure, tuple[Case, ...], float]]:
    for count, case in enumerate(cases, 1):
        if failure := executor.run(case, how.brief).failure:
            yield failure, tuple(cases[:count]), 0.0
        if executor.out_of_time():
            return
    if failure := executor.aftermath(how.wait):
        yield failure, tuple(cases), how.wait
    if how.probe and (failure := executor.last_check(how.brief)):
        # If we saw it alive before, the check's own connection is part of the cause.
        was_needed = failure.kind is FailureKind.CRASH and executor.harness.process is not None
        yield failure, (*cases, *[executor.probe] * was_needed), 0.0


def blame(executor: Executor, failure: Failure, history: Sequence[Case]) -> Proof | None:
    """`history` holds the cases since the target was last fresh. Another failure that turns up is better than none."""
    other = None
    for suspects, wait in _line_up(history, failure.lag, races=executor.restart_seconds < LONG_WAIT):
        if executor.out_of_time():
            break
        proof = provoke(executor, suspects, Replay(failure.kind, wait, brief=failure.provisional, debug=True))
        if proof and (proof.failure.kind is failure.kind or failure.provisional):
            return proof
        other = other or proof
    return other


def _line_up(history: Sequence[Case], lag: int, races: bool) -> Iterator[tuple[Sequence[Case], float]]:
    """The last few cases singly, since a failure can show late. Then ever longer runs, for one that takes several."""
    singly = _TRIED_SINGLY + lag if lag <= _MOST_SINGLY else 1
    yield from (([suspect], _SHORT_WAIT) for suspect in reversed(history[-singly:]))
    yield from [(history[-1:], 0.0)] * (_SECOND_CHANCES * races)
    size = 4
    while size < len(history):
        yield history[-size:], _SHORT_WAIT
        size *= 4
    yield history, LONG_WAIT
