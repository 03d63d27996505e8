"""All the kept cases: what each engine has covered, and who is to get which case."""

import heapq
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from fuzzproto.extend.campaign import KeptCase, Policy
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.parallel.campaign.engine_stage import message_of
from fuzzproto.session.case import Case, case_from_json, case_key, case_to_json
from fuzzproto.stages.discovery_buffer import NewCoverage
from fuzzproto.store.campaign import CoverageRow, Dispatch, KeptRow, Row


class SharedCorpus:
    def __init__(self, policy: Policy, learners: Sequence[str], index: MutationIndex) -> None:
        self._policy, self._learners, self._index = policy, learners, index
        self.reached: set[int] = set()
        self.cases: dict[int, Case] = {}
        self._kept: dict[int | None, KeptCase] = {}
        self._covered: defaultdict[str, set[int]] = defaultdict(set)
        self._held: defaultdict[str, dict[int, None]] = defaultdict(dict)  # by each engine, in order
        self._waiting: list[tuple[float, int, float, KeptCase, str]] = []  # when to ask the policy, and since when
        self._order = count()

    def corpus_of(self, engine: str) -> list[Case]:
        return [self.cases[key] for key in self._held[engine]]

    def add(self, engine: str, coverage: NewCoverage, seconds: float) -> tuple[KeptCase | None, list[Row]]:
        """Also returns the case, if no engine has kept it before."""
        key, kept = coverage.case and case_key(coverage.case), None
        points, rows = coverage.points - self._covered[engine], list[Row]()
        if coverage.case and key is not None and key not in self.cases:
            details = json.dumps(case_to_json(coverage.case))
            rows.append(row := KeptRow(key, engine, coverage.case.parent, coverage.size, coverage.seconds, details))
            kept = self._keep(row, coverage.case, points, seconds)
        elif key not in self._held[engine]:  # it has made the same case by itself, and owes nothing to the other
            key = None
        if points or kept:
            rows.append(CoverageRow(seconds, engine, key, json.dumps(sorted(points)), len(points - self.reached)))
            self._reach(engine, points)
        return kept, rows

    def restore(self, rows: Iterable[Row], seconds: float) -> None:
        stored: dict[int | None, KeptRow] = {}
        for row in rows:
            match row:
                case KeptRow():
                    stored[row.id] = row
                case CoverageRow(_, engine, key):
                    points = frozenset(json.loads(row.points))
                    if kept := stored.pop(key, None):
                        self._keep(kept, case_from_json(json.loads(kept.details)), points, seconds)
                    self._reach(engine, points)
                case Dispatch(_, engine, key):
                    self._held[engine][key] = None

    def dispatches(self, seconds: float) -> Iterator[Dispatch]:
        """Those that are due."""
        while self._waiting and self._waiting[0][0] <= seconds:
            _, order, since, kept, engine = heapq.heappop(self._waiting)
            if kept.id in self._held[engine]:
                continue
            wait = self._policy.wait(kept, engine, self._covered[engine], seconds - since)
            if wait is not None and wait > 0:
                heapq.heappush(self._waiting, (seconds + max(wait, 0.01), order, since, kept, engine))
            elif wait is not None:
                self._held[engine][kept.id] = None
                yield Dispatch(seconds, engine, kept.id)

    def _keep(self, row: KeptRow, case: Case, points: frozenset[int], seconds: float) -> KeptCase:
        self.cases[row.id], self._held[row.engine][row.id] = case, None
        self._kept[row.id] = kept = KeptCase(
            id=row.id,
            engine=row.engine,
            parent=self._kept.get(row.parent),
            message=message_of(case, self._index),
            places=points,
            new_places=points - self.reached,
            size=row.size,
            seconds=row.duration,
        )
        for engine in self._learners:
            heapq.heappush(self._waiting, (seconds, next(self._order), seconds, kept, engine))
        return kept

    def _reach(self, engine: str, points: frozenset[int]) -> None:
        self._covered[engine] |= points
        self.reached |= points
