"""Finds the cases that are to blame for a failure, among those that came before it."""

from collections.abc import Iterator, Sequence

from fuzzproto.oracles.failure import Failure
from fuzzproto.session.case import Case
from fuzzproto.triage.replayer import LONG_WAIT, SHORT_WAIT, Replayer, ReplayOptions, Reproducer

_TRIED_SINGLY = 3
_MOST_SINGLY = 20
_SECOND_CHANCES = 4  # for a race


def find_culprit(replayer: Replayer, failure: Failure, history: Sequence[Case]) -> Reproducer | None:
    """`history` holds the cases since the target was last fresh. Another failure that turns up is better than none."""
    other = None
    for suspects, wait in _suspects(history, failure.lag, retry=replayer.executor.restart_seconds < LONG_WAIT):
        if replayer.out_of_time():
            break
        how = ReplayOptions(failure.kind, wait, short_timeout=failure.provisional, debug=True)
        reproducer = replayer.reproduce(suspects, how)
        if reproducer and (reproducer.failure.kind is failure.kind or failure.provisional):
            return reproducer
        other = other or reproducer
    return other


def _suspects(history: Sequence[Case], lag: int, retry: bool) -> Iterator[tuple[Sequence[Case], float]]:
    """The last few cases singly, since a failure can show late. Then ever longer runs, for one that takes several."""
    singly = _TRIED_SINGLY + lag if lag <= _MOST_SINGLY else 1
    for suspect in reversed(history[-singly:]):
        yield [suspect], SHORT_WAIT
    for _ in range(_SECOND_CHANCES if retry else 0):
        yield history[-1:], 0.0
    size = 4
    while size < len(history):
        yield history[-size:], SHORT_WAIT
        size *= 4
    yield history, LONG_WAIT
