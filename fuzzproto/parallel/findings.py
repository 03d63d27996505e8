"""Each worker confirms and reduces its own failures. Here they enter the run's index, as one finding for each bug."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from fuzzproto.session.render import FlatLegs
from fuzzproto.triage.finding import FindingNews, FindingRecord, Hits, Merged
from fuzzproto.triage.index import FIRST_WORKER_ID, FindingIndex


@dataclass(slots=True)
class _IdMap:
    """For one worker, since it was last started. Both go by the worker's ids."""

    run_ids: dict[int, int] = field(default_factory=dict)
    hits: dict[int, int] = field(default_factory=dict)  # that have been added to the run's


class FindingMerger:
    def __init__(
        self, earlier: Iterable[FindingRecord], flat_legs: FlatLegs, publish: Callable[[FindingNews], object]
    ) -> None:
        self._index = FindingIndex(earlier, flat_legs, publish)
        self._workers: defaultdict[str, _IdMap] = defaultdict(_IdMap)
        self._authors: dict[int, str] = {}  # whose version of each finding the run has
        self._merged_into: dict[int, int] = {}

    def forget_worker(self, worker: str) -> None:
        self._workers.pop(worker, None)

    def take(self, worker: str, news: FindingNews) -> FindingRecord | None:
        """Returns the run's finding, unless only its hits have changed."""
        ids = self._workers[worker]
        if isinstance(news, Hits):
            self._count(ids, news.finding, news.hits)
            return None
        if isinstance(news, Merged):
            ids.hits[news.kept.id] = ids.hits.get(news.kept.id, 0) + ids.hits.pop(news.gone, 0)
            self._merge(self._run_id(ids, news.kept.id), self._run_id(ids, news.gone))
        return self._put(worker, ids, news.kept if isinstance(news, Merged) else news)

    def _put(self, worker: str, ids: _IdMap, own: FindingRecord) -> FindingRecord:
        index = self._index
        if own.id >= FIRST_WORKER_ID and own.id not in ids.run_ids:
            if twin := index.twin(own, besides=self._run_ids(ids)):
                ids.run_ids[own.id] = twin.id
            else:
                number = ids.run_ids[own.id] = index.add(own)
                ids.hits[own.id], self._authors[number] = own.hits, worker
                return index[number]
        self._count(ids, own.id, own.hits)
        number = self._run_id(ids, own.id)
        before = index[number]
        is_its_update = _rank(own) == _rank(before) and self._authors.get(number, worker) == worker
        if is_its_update or _rank(own) > _rank(before):
            is_another_version = before.confirmed and self._authors.get(number, worker) != worker
            own = own.with_variants(before.signatures if is_another_version else before.variants)
            self._authors[number] = worker
            index.put(replace(own, id=number, hits=before.hits, seconds=before.seconds))
        elif own.confirmed:
            index.add_variants(number, own.signatures)
        if twin := index.twin(index[number], besides=self._told_apart_from(number)):  # which only its cause has shown
            self._merge(twin.id, number)
        return index[self._run_id(ids, own.id)]

    def _count(self, ids: _IdMap, own_id: int, hits: int) -> None:
        self._index.count(self._run_id(ids, own_id), hits - ids.hits.get(own_id, 0))
        self._index.flush()
        ids.hits[own_id] = hits

    def _merge(self, one: int, other: int) -> None:
        """The first confirmed one keeps its id, and gets the better of the two descriptions."""
        if one != other:
            pair = (self._index[one], self._index[other])
            kept, gone = sorted(pair, key=lambda each: (not each.confirmed, each.id))
            best = max(kept, gone, key=_rank).with_variants(kept.signatures if kept.confirmed else ())
            self._index.merge(replace(best, id=kept.id, seconds=kept.seconds), gone.id)
            self._merged_into[gone.id] = kept.id

    def _told_apart_from(self, number: int) -> set[int]:
        """Two findings of one worker stay two."""
        groups = [self._run_ids(ids) for ids in self._workers.values()]
        return {other for group in groups if number in group for other in group}

    def _run_ids(self, ids: _IdMap) -> set[int]:
        return {self._run_id(ids, own_id) for own_id in ids.run_ids}

    def _run_id(self, ids: _IdMap, own_id: int) -> int:
        number = ids.run_ids.get(own_id, own_id)
        while number in self._merged_into:
            number = self._merged_into[number]
        return number


def _rank(finding: FindingRecord) -> tuple[bool, bool]:
    return finding.confirmed, finding.reduced
