"""Keeps one finding for each signature, and has each new failure confirmed."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from fuzzproto.execute.executor import Executor, Failure, FailureKind
from fuzzproto.session.case import Case
from fuzzproto.store.records import Finding
from fuzzproto.triage.blame import Numbered, blame
from fuzzproto.triage.signature import signature

_MOST_ATTEMPTS = 3  # to confirm failures of one signature


class Triage:
    def __init__(self, executor: Executor, publish: Callable[[Finding], None]) -> None:
        self._executor, self._publish = executor, publish
        self._known: dict[str, Finding] = {}
        self._attempts: Counter[str] = Counter()
        self._unpublished: set[str] = set()

    @property
    def confirmed(self) -> int:
        return sum(finding.confirmed for finding in self._known.values())

    def is_new(self, failure: Failure, case: Case) -> bool:
        return signature(failure, case) not in self._known

    def examine(self, failure: Failure, history: Sequence[Numbered]) -> None:
        """`history` holds the cases since the target was last fresh, and is not empty."""
        name = signature(failure, history[-1][1])
        known = self._known.get(name)
        # After a lag, the last case says nothing about which failure this is.
        if known and failure.lag <= 1 and (known.confirmed or self._attempts[name] >= _MOST_ATTEMPTS):
            self._count_hit(name)
            return
        self._attempts[name] += 1
        proof = None
        try:
            proof = blame(self._executor, failure, history)
        finally:  # also when the target does not come back
            if proof:
                again, suspects = proof
                if again.kind is FailureKind.HANG and again.stalled_at is not None and again.stalled_at >= 0:
                    self._executor.hanging_legs.add(again.stalled_at)
                self._record(signature(again, suspects[-1][1]), again, suspects, confirmed=True)
            else:
                self._record(name, failure, history, confirmed=False)

    def flush(self) -> None:
        """Publishes the counts of hits, which are too many to send one by one."""
        while self._unpublished:
            self._publish(self._known[self._unpublished.pop()])

    def _record(self, name: str, failure: Failure, suspects: Sequence[Numbered], confirmed: bool) -> None:
        known = self._known.get(name)
        if known and (known.confirmed or not confirmed):
            self._count_hit(name)
            return
        self._known[name] = Finding(
            id=known.id if known else len(self._known) + 1,
            kind=failure.kind,
            signature=name,
            confirmed=confirmed,
            number=suspects[0 if confirmed else -1][0],
            cases=tuple(case for _, case in suspects),
            output=failure.output,
            hits=known.hits + 1 if known else 1,
        )
        self._publish(self._known[name])

    def _count_hit(self, name: str) -> None:
        self._known[name] = replace(self._known[name], hits=self._known[name].hits + 1)
        self._unpublished.add(name)
