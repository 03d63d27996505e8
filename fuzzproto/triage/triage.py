"""Turns failures into findings: recognises known ones, has new ones confirmed, and reduces them."""

import math
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

from fuzzproto.execute.executor import TargetLost
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.case import Case
from fuzzproto.triage.cause import state_cause
from fuzzproto.triage.culprit import find_culprit
from fuzzproto.triage.finding import FindingRecord
from fuzzproto.triage.grouping import goes_by_cause, has_plain_cause
from fuzzproto.triage.index import FindingIndex
from fuzzproto.triage.live_reduction import is_steady, minimise, recurrence, with_fewer_edits
from fuzzproto.triage.replayer import Replayer, ReplayOptions, Reproducer
from fuzzproto.triage.signature import dedup_keys, signature
from fuzzproto.triage.variants import are_related

_MOST_MISSES = 3  # examinations of like failures that bring nothing new
_MOST_MISSES_WITH_NEW_CALLERS = 24  # a shared helper is where many bugs end
_ATTEMPTS = 3
_QUICK_RESTART = 1.0
_REDUCTION_SECONDS = 60.0
_REDUCTION_RESTARTS = 60


class Triage:
    def __init__(self, replayer: Replayer, index: FindingIndex) -> None:
        self._replayer, self._executor, self._index = replayer, replayer.executor, index
        self._by_key: dict[Hashable, int | None] = {}  # a finding for each dedup key; None for a harmless stall
        self._settled: set[Hashable] = set()  # fine keys that need no further examination
        self._misses: Counter[Hashable] = Counter()
        self._reproducers: dict[int, Reproducer] = {}
        self.unreduced = [finding.id for finding in index.confirmed if not finding.reduced]

    @property
    def has_only_costly_left(self) -> bool:
        return all(self._index[number].kind.is_costly for number in self.unreduced)

    def recognises(self, failure: Failure, case: Case) -> bool:
        """Counts it as a hit, if so."""
        rough, fine = dedup_keys(failure, case)
        most = _MOST_MISSES_WITH_NEW_CALLERS if failure.callers and fine not in self._by_key else _MOST_MISSES
        if fine not in self._settled and self._misses[rough] < most:
            return False
        if number := self._by_key[fine if fine in self._settled else rough]:
            self._index.count(number)
        return True

    def examine(self, failure: Failure, history: Sequence[Case], seconds: float) -> None:
        """`history` holds the cases since the target was last fresh, and is not empty."""
        index, (rough, fine) = self._index, dedup_keys(failure, history[-1])
        earlier = self._by_key.get(rough)
        unconfirmed = index[earlier] if earlier and not index[earlier].confirmed else None
        known, reproducer = len(index.confirmed), None
        try:
            reproducer = self._confirm(failure, history)
        finally:  # also when the target does not come back
            number = None
            if reproducer:
                number = self._admit(reproducer, unconfirmed, seconds, hits=1)
            elif unconfirmed:
                index.count(number := unconfirmed.id)
            elif failure.counts_unconfirmed:
                draft = _draft(Reproducer(failure, tuple(history), stack=failure.stack), seconds, confirmed=False)
                number = index.add(replace(draft, replays=1))
            if failure.lag <= 1 or not reproducer:  # after a lag, the last case says nothing about which failure it is
                self._by_key[rough] = self._by_key[fine] = number
                if len(index.confirmed) == known:
                    self._misses[rough] += 1
                if reproducer or failure.provisional:
                    self._settled.add(fine)

    def admit(self, reproducer: Reproducer, seconds: float) -> None:
        """For a failure of one case that its finder has confirmed itself."""
        _, fine = dedup_keys(reproducer.failure, reproducer.cases[-1])
        self._by_key[fine] = self._admit(reproducer, None, seconds, hits=1)
        self._settled.add(fine)

    def add_unconfirmed(self, failure: Failure, history: Sequence[Case], transcript: Transcript, seconds: float) -> int:
        """For a failure that cannot be tried again."""
        return self._index.add(_draft(Reproducer(failure, tuple(history), 0.0, transcript), seconds, confirmed=False))

    def uphold(self, number: int) -> None:
        """Confirms such a failure, since it has lasted."""
        self._index.put(replace(self._index[number], confirmed=True))

    def retry(self, unconfirmed: FindingRecord) -> None:
        """Gives an unconfirmed finding another chance."""
        if reproducer := self._confirm(Failure(unconfirmed.kind, unconfirmed.what), unconfirmed.cases):
            self._admit(reproducer, unconfirmed, unconfirmed.seconds, hits=0)
        elif not self._replayer.out_of_time():
            self._index.put(replace(unconfirmed, replays=unconfirmed.replays + 1))

    def reduce_next(self, patient: bool = False) -> None:
        """Reduces the next finding, cheap ones first. Unless `patient`, it may leave that half done."""
        index = self._index
        index.flush()
        self.unreduced.sort(key=lambda number: index[number].kind.is_costly)
        finding = index[self.unreduced.pop(0)]
        if finding.reduced:  # by another worker, meanwhile
            return
        if reproducer := self._reproducers.pop(finding.id, None) or self._reproduce_again(finding):
            finding = self._reduced(finding, reproducer, patient)
            index.put(finding)
            while twin := index.twin(finding):  # its cause may be the link between several others
                kept, gone = sorted((finding, twin), key=lambda each: each.id)
                self._merge(kept, gone.id)
                finding = index[kept.id]

    @property
    def _restarts_slowly(self) -> bool:
        return self._executor.restart_seconds >= _QUICK_RESTART

    def _confirm(self, failure: Failure, history: Sequence[Case]) -> Reproducer | None:
        reproducer = find_culprit(self._replayer, failure, history)
        if reproducer and reproducer.failure.kind.is_inferred and not is_steady(self._replayer, reproducer):
            return None
        if reproducer and reproducer.failure.needs_control and not self._replayer.passes_control(reproducer):
            return None
        if reproducer and reproducer.failure.provisional and not self._index.twin(_draft(reproducer)):
            return self._replayer.reproduce(reproducer.cases, ReplayOptions(FailureKind.HANG, debug=True))
        return reproducer

    def _reproduce_again(self, finding: FindingRecord) -> Reproducer | None:
        how = ReplayOptions(finding.kind, finding.wait, debug=True)
        return next(filter(None, (self._replayer.reproduce(finding.cases, how) for _ in range(_ATTEMPTS))), None)

    def _admit(self, reproducer: Reproducer, unconfirmed: FindingRecord | None, seconds: float, hits: int) -> int:
        index = self._index
        index.flush()
        finding = _draft(reproducer, seconds)
        if self._needs_rough_cause(finding) and not self._restarts_slowly:
            reproducer = with_fewer_edits(self._replayer, reproducer) if len(reproducer.cases) == 1 else reproducer
            finding = _draft(reproducer, seconds)
        is_clear = not goes_by_cause(finding) or has_plain_cause(finding, index.flat_legs)
        twin = index.twin(finding) if is_clear or self._restarts_slowly else None
        can_wait = self._restarts_slowly or not goes_by_cause(finding) or (is_clear and finding.kind.is_costly)
        if not twin and not can_wait:  # rather than announce it, and take it back later
            finding = self._reduced(finding, reproducer, patient=False)
            twin = index.twin(finding)
        if reproducer.failure.kind is FailureKind.HANG:
            stalled = reproducer.failure.stalled_at
            self._executor.expect_hang(reproducer.cases[-1].leg if stalled is None else stalled)
        if twin:
            index.add_variants(twin.id, finding.signatures)
            index.count(twin.id, hits)
            if unconfirmed:
                self._merge(index[twin.id], unconfirmed.id)
            return twin.id
        if unconfirmed:
            number = index.put(replace(finding, id=unconfirmed.id, hits=index[unconfirmed.id].hits + hits))
        else:
            number = index.add(replace(finding, hits=hits))
        if not finding.reduced:
            self._reproducers[number] = reproducer
            self.unreduced.append(number)
        return number

    def _needs_rough_cause(self, finding: FindingRecord) -> bool:
        if finding.kind.is_costly:
            return goes_by_cause(finding)
        index = self._index
        may_be_variant = any(are_related(finding, other) for other in index.confirmed)
        return may_be_variant and not has_plain_cause(finding, index.flat_legs) and not index.twin(finding)

    def _reduced(self, finding: FindingRecord, reproducer: Reproducer, patient: bool) -> FindingRecord:
        replayer, sessions = self._replayer, self._executor.profile.recording.sessions
        budget = math.inf if patient else max(_REDUCTION_SECONDS, _REDUCTION_RESTARTS * self._executor.restart_seconds)
        with suppress(TargetLost):
            before = recurrence(replayer, reproducer)
            least, is_minimal, open_ended = minimise(replayer, reproducer, before.tries, time.monotonic() + budget)
            finding = replace(
                _draft(least, finding.seconds).with_variants(finding.variants),
                id=finding.id,
                hits=finding.hits,
                cause=state_cause(least.failure.kind, least.cases, sessions, open_ended) if is_minimal else "",
                recurred=before.failed,
                replays=before.replays,
            )
            if before.tries > 1:
                after = recurrence(replayer, least)
                finding = replace(finding, recurred=after.failed, replays=after.replays)
        return finding

    def _merge(self, kept: FindingRecord, gone: int) -> None:
        self._index.merge(kept, gone)
        self._by_key = {key: kept.id if number == gone else number for key, number in self._by_key.items()}
        self.unreduced = [number for number in self.unreduced if number != gone]


def _draft(reproducer: Reproducer, seconds: float = 0.0, confirmed: bool = True) -> FindingRecord:
    """A finding that has no id yet."""
    failure = reproducer.failure
    name = signature(failure, reproducer.stack, reproducer.cases if confirmed else reproducer.cases[-1:])
    return FindingRecord(
        id=0,
        kind=failure.kind,
        what=failure.what,
        signature=name.text,
        key=name.key,
        corrupt=name.corrupt,
        confirmed=confirmed,
        cases=reproducer.cases,
        wait=reproducer.wait,
        stack=reproducer.stack,
        output=failure.output,
        measured=failure.measured,
        packets=tuple(reproducer.transcript),
        seconds=seconds,
        recurred=1 if confirmed else 0,
        replays=1 if confirmed else 0,
        oracle=failure.oracle,
        access=failure.access,
        evidence=failure.evidence,
        reply_sign=failure.reply_sign,
    )
