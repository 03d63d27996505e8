"""The index of findings, with one for each bug. A worker, the coordinator and a comparison of runs all use it."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import replace

from fuzzproto.session.render import FlatLegs
from fuzzproto.triage.finding import FindingNews, FindingRecord, Hits, Merged
from fuzzproto.triage.grouping import same_bug

FIRST_WORKER_ID = 1 << 32  # a worker numbers its own findings from here, and the coordinator gives them the run's ids


class FindingIndex:
    def __init__(
        self,
        earlier: Iterable[FindingRecord] = (),
        flat_legs: FlatLegs = (),
        publish: Callable[[FindingNews], object] = lambda news: None,
        first_id: int = 1,
    ) -> None:
        """Each change is published."""
        self._findings = {finding.id: finding for finding in earlier}
        self.flat_legs, self._publish = flat_legs, publish
        self._other_legs: dict[int, FlatLegs] = {}  # of the findings that come from another run
        self._next_id = max(first_id, max(self._findings, default=0) + 1)
        self._new_hits: Counter[int] = Counter()

    def __getitem__(self, number: int) -> FindingRecord:
        return self._findings[number]

    @property
    def confirmed(self) -> list[FindingRecord]:
        return [finding for finding in self._findings.values() if finding.confirmed]

    @property
    def unconfirmed(self) -> list[FindingRecord]:
        return [finding for finding in self._findings.values() if not finding.confirmed]

    def twin(
        self, finding: FindingRecord, besides: Container[int] = (), flat_legs: FlatLegs | None = None
    ) -> FindingRecord | None:
        """Another finding of the same bug. `flat_legs` is for one that comes from another run."""
        for other in self._findings.values():
            if other.id != finding.id and other.id not in besides:
                other_legs = self._other_legs.get(other.id, self.flat_legs)
                if same_bug(finding, other, flat_legs or self.flat_legs, other_legs):
                    return other
        return None

    def add(self, finding: FindingRecord, flat_legs: FlatLegs | None = None) -> int:
        """Gives it the next id."""
        number, self._next_id = self._next_id, self._next_id + 1
        if flat_legs:
            self._other_legs[number] = flat_legs
        return self.put(replace(finding, id=number))

    def put(self, finding: FindingRecord) -> int:
        self._findings[finding.id] = finding
        self._publish(finding)
        return finding.id

    def add_variants(self, number: int, signatures: Iterable[str]) -> None:
        finding = self[number].with_variants(signatures)
        if finding.variants != self[number].variants:
            self.put(finding)

    def adopt(self, finding: FindingRecord) -> None:
        """Takes another worker's finding, so that this one only counts its hits."""
        if known := self._findings.get(finding.id):
            self._findings[finding.id] = replace(finding.with_variants(known.variants), hits=known.hits)
        elif not self.twin(finding):
            self._findings[finding.id] = replace(finding, hits=0)

    def count(self, number: int, hits: int = 1) -> None:
        """Hits are too many to publish one by one, so they wait for `flush`."""
        if hits:
            self._new_hits[number] += hits

    def flush(self) -> None:
        for number, hits in self._new_hits.items():
            self._findings[number] = finding = replace(self[number], hits=self[number].hits + hits)
            self._publish(Hits(number, finding.hits))
        self._new_hits.clear()

    def merge(self, kept: FindingRecord, gone: int) -> None:
        """`kept` gets the hits and the signatures of both."""
        self.flush()
        before, other = self[kept.id], self._findings.pop(gone)
        signatures = (*before.variants, *(other.signatures if other.confirmed else ()))
        self._findings[kept.id] = replace(kept.with_variants(signatures), hits=before.hits + other.hits)
        self._publish(Merged(self[kept.id], gone))
