"""Finds the cases that are to blame for a failure, by playing suspects again on a fresh target."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.execute.executor import Executor, Failure
from fuzzproto.session.case import Case

HISTORY = 4096  # how many cases back the cause may lie
LONG_WAIT = 1.0  # for a death that comes some time after its cause
_SHORT_WAIT = 0.05
_TRIED_SINGLY = 3

Numbered = tuple[int, Case]


class Proof(NamedTuple):
    failure: Failure
    suspects: Sequence[Numbered]


def provoke(executor: Executor, suspects: Sequence[Numbered], wait: float) -> Proof | None:
    """The proof ends with the case at which the target failed."""
    executor.recover()
    for count, (_, case) in enumerate(suspects, 1):
        if failure := executor.run(case).failure:
            return Proof(failure, suspects[:count])
        if executor.out_of_time():
            return None
    failure = executor.last_check(wait)
    return Proof(failure, suspects) if failure else None


def blame(executor: Executor, failure: Failure, history: Sequence[Numbered]) -> Proof | None:
    """`history` holds the cases since the target was last fresh."""
    for suspects, wait in _line_up(history, failure.lag):
        if executor.out_of_time():
            break
        proof = provoke(executor, suspects, wait)
        if proof and proof.failure.kind is failure.kind:
            # Narrowing takes many restarts, and each hang is waited out.
            return _narrowed(executor, proof) if proof.failure.death else proof
    return None


def _line_up(history: Sequence[Numbered], lag: int) -> Iterator[tuple[Sequence[Numbered], float]]:
    """The last few cases singly, since a failure can show late. Then ever longer runs, for one that takes several."""
    yield from (([suspect], _SHORT_WAIT) for suspect in reversed(history[-_TRIED_SINGLY - lag :]))
    size = 4
    while size < len(history):
        yield history[-size:], _SHORT_WAIT
        size *= 4
    yield history, LONG_WAIT


def _narrowed(executor: Executor, proof: Proof) -> Proof:
    """Cuts cases off both ends, by halves, while the failure stays the same."""
    for from_start in (False, True):
        step = len(proof.suspects) // 2
        while step and not executor.out_of_time():
            fewer = proof.suspects[step:] if from_start else proof.suspects[:-step]
            again = provoke(executor, fewer, LONG_WAIT)
            if again and again.failure.death == proof.failure.death:
                proof = again
                step = min(step, len(proof.suspects) // 2)
            else:
                step //= 2
    return proof
