"""Keeps one finding for each bug: recognises known failures, has new ones confirmed, and reduces them."""

import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from fuzzproto.execute.executor import Executor
from fuzzproto.execute.failure import Failure, FailureKind, TargetLost
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.session.case import Case
from fuzzproto.store.records import Finding, Hits, Merged
from fuzzproto.triage.blame import Proof, Replay, blame, provoke
from fuzzproto.triage.cause import state_cause
from fuzzproto.triage.grouping import goes_by_cause, has_plain_cause, same_bug
from fuzzproto.triage.minimise import minimise, recurrence, with_fewer_edits
from fuzzproto.triage.signature import marks, signature

_MOST_MISSES = 3  # examinations of like failures that bring nothing new
_MOST_MISSES_WITH_NEW_CALLERS = 24  # a shared helper is where many bugs end
_ATTEMPTS = 3
_QUICK_RESTART = 1.0
_REDUCTION_SECONDS = 60.0
_REDUCTION_RESTARTS = 60


class Triage:
    def __init__(self, executor: Executor, publish: Callable[[object], None], earlier: Iterable[Finding]) -> None:
        self._executor, self._publish = executor, publish
        self._recording = executor.harness.recording
        self._findings = {finding.id: finding for finding in earlier}
        self._next_id = max(self._findings, default=0) + 1
        self._by_mark: dict[Hashable, int | None] = {}  # None for a stall that was harmless
        self._settled: set[Hashable] = set()
        self._misses: Counter[Hashable] = Counter()
        self._hits: Counter[int] = Counter()
        self._proofs: dict[int, Proof] = {}
        self.owed = [finding.id for finding in self.confirmed if not finding.reduced]

    @property
    def confirmed(self) -> list[Finding]:
        return [finding for finding in self._findings.values() if finding.confirmed]

    @property
    def owes_only_costly(self) -> bool:
        return all(self._findings[number].kind.is_costly for number in self.owed)

    @property
    def _restarts_slowly(self) -> bool:
        return self._executor.restart_seconds >= _QUICK_RESTART

    def recognises(self, failure: Failure, case: Case) -> bool:
        """Counts it as a hit, if so."""
        rough, fine = marks(failure, case)
        most = _MOST_MISSES_WITH_NEW_CALLERS if failure.callers and fine not in self._by_mark else _MOST_MISSES
        if fine not in self._settled and self._misses[rough] < most:
            return False
        if number := self._by_mark[fine if fine in self._settled else rough]:
            self._hits[number] += 1
        return True

    def examine(self, failure: Failure, history: Sequence[Case], seconds: float) -> None:
        """`history` holds the cases since the target was last fresh, and is not empty."""
        rough, fine = marks(failure, history[-1])
        doubted = self._findings.get(self._by_mark.get(rough) or 0)
        doubted = None if doubted and doubted.confirmed else doubted
        draft = self._draft(Proof(failure, tuple(history), 0.0, (), failure.stack), confirmed=False, seconds=seconds)
        known, proof = len(self.confirmed), None
        try:
            proof = self._confirm(failure, history)
        finally:  # also when the target does not come back
            number = None
            if proof:
                number = self._admit(proof, doubted, seconds, hits=1)
            elif doubted:
                self._hits[number := doubted.id] += 1
            elif not failure.provisional:
                number = self._put(replace(draft, id=self._new_id(), replays=1))
            if failure.lag <= 1 or not proof:  # after a lag, the last case says nothing about which failure this is
                self._by_mark[rough] = self._by_mark[fine] = number
                self._misses[rough] += len(self.confirmed) == known
                self._settled.update([fine] * (bool(proof) or failure.provisional))

    def suspect(
        self, failure: Failure, history: Sequence[Case], packets: Sequence[TranscriptEntry], seconds: float
    ) -> int:
        """Keeps a failure that cannot be tried again as unconfirmed."""
        draft = self._draft(Proof(failure, tuple(history), 0.0, packets, ()), confirmed=False, seconds=seconds)
        return self._put(replace(draft, id=self._new_id()))

    def uphold(self, number: int) -> None:
        """For a suspected failure that has lasted."""
        self._put(replace(self._findings[number], confirmed=True))

    def retry(self, doubted: Finding) -> None:
        """Gives an unconfirmed finding another chance."""
        if proof := self._confirm(Failure(doubted.kind, doubted.what), doubted.cases):
            self._admit(proof, doubted, doubted.seconds, hits=0)
        elif not self._executor.out_of_time():
            self._put(replace(doubted, replays=doubted.replays + 1))

    def reduce_next(self, patient: bool = False) -> None:
        """Reduces the next finding, cheap ones first. Unless `patient`, it may leave that half done."""
        self.flush()
        self.owed.sort(key=lambda number: self._findings[number].kind.is_costly)
        finding = self._findings[self.owed.pop(0)]
        if proof := self._proofs.pop(finding.id, None) or self._prove_again(finding):
            finding = self._reduced(finding, proof, patient)
            if twin := self._twin(finding):
                self._merge(*sorted((twin, finding), key=lambda each: each.id))
            else:
                self._put(finding)

    def flush(self) -> None:
        """Publishes the counts of hits, which are too many to send one by one."""
        for number, hits in self._hits.items():
            self._findings[number] = replace(self._findings[number], hits=self._findings[number].hits + hits)
            self._publish(Hits(number, self._findings[number].hits))
        self._hits.clear()

    def _confirm(self, failure: Failure, history: Sequence[Case]) -> Proof | None:
        proof = blame(self._executor, failure, history)
        if proof and proof.failure.provisional and not self._twin(self._draft(proof)):
            return provoke(self._executor, proof.cases, Replay(FailureKind.HANG, debug=True))
        return proof

    def _prove_again(self, finding: Finding) -> Proof | None:
        how = Replay(finding.kind, finding.wait, debug=True)
        return next(filter(None, (provoke(self._executor, finding.cases, how) for _ in range(_ATTEMPTS))), None)

    def _admit(self, proof: Proof, doubted: Finding | None, seconds: float, hits: int) -> int:
        self.flush()
        finding, flat_legs = self._draft(proof, seconds=seconds), self._recording.flat_legs
        if finding.kind.is_costly and goes_by_cause(finding) and not self._restarts_slowly:
            proof = with_fewer_edits(self._executor, proof) if len(proof.cases) == 1 else proof
            finding = self._draft(proof, seconds=seconds)
        is_clear = not goes_by_cause(finding) or has_plain_cause(finding, flat_legs)
        twin = self._twin(finding) if is_clear or self._restarts_slowly else None
        can_wait = self._restarts_slowly or not goes_by_cause(finding) or (is_clear and finding.kind.is_costly)
        if not twin and not can_wait:  # rather than announce it, and take it back later
            finding = self._reduced(finding, proof, patient=False)
            twin = self._twin(finding)
        if proof.failure.kind is FailureKind.HANG:
            stalled = proof.failure.stalled_at
            self._executor.hanging_legs.add(proof.cases[-1].leg if stalled is None else stalled)
        if twin:
            self._hits[twin.id] += hits
            if doubted:
                self._merge(twin, self._findings[doubted.id])
            return twin.id
        earlier = self._findings[doubted.id].hits if doubted else 0
        number = self._put(replace(finding, id=doubted.id if doubted else self._new_id(), hits=earlier + hits))
        if not finding.reduced:
            self._proofs[number] = proof
            self.owed.append(number)
        return number

    def _reduced(self, finding: Finding, proof: Proof, patient: bool) -> Finding:
        executor = self._executor
        budget = math.inf if patient else max(_REDUCTION_SECONDS, _REDUCTION_RESTARTS * executor.restart_seconds)
        with suppress(TargetLost):
            before = recurrence(executor, proof)
            least, is_minimal, open_ended = minimise(executor, proof, before.tries, time.monotonic() + budget)
            finding = replace(
                self._draft(least, seconds=finding.seconds),
                id=finding.id,
                hits=finding.hits,
                cause=state_cause(least.failure.kind, least.cases, self._recording.sessions, open_ended) * is_minimal,
                recurred=before.failed,
                replays=before.replays,
            )
            if before.tries > 1:
                after = recurrence(executor, least)
                finding = replace(finding, recurred=after.failed, replays=after.replays)
        return finding

    def _draft(self, proof: Proof, confirmed: bool = True, seconds: float = 0.0) -> Finding:
        failure = proof.failure
        name = signature(failure, proof.stack, proof.cases if confirmed else proof.cases[-1:])
        return Finding(
            id=0,
            kind=failure.kind,
            what=failure.what,
            signature=name.text,
            key=name.key,
            corrupt=name.corrupt,
            confirmed=confirmed,
            cases=proof.cases,
            wait=proof.wait,
            stack=proof.stack,
            output=failure.output,
            measured=failure.measured,
            packets=tuple(proof.packets),
            seconds=seconds,
            recurred=int(confirmed),
            replays=int(confirmed),
        )

    def _twin(self, finding: Finding) -> Finding | None:
        others = (other for other in self.confirmed if other.id != finding.id)
        return next((other for other in others if same_bug(finding, other, self._recording.flat_legs)), None)

    def _merge(self, kept: Finding, gone: Finding) -> None:
        self._findings[kept.id] = kept = replace(kept, hits=kept.hits + gone.hits)
        del self._findings[gone.id]
        self._by_mark = {mark: kept.id if number == gone.id else number for mark, number in self._by_mark.items()}
        self.owed = [number for number in self.owed if number != gone.id]
        self._publish(Merged(kept, gone.id))

    def _new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1

    def _put(self, finding: Finding) -> int:
        self._findings[finding.id] = finding
        self._publish(finding)
        return finding.id
