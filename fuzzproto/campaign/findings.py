"""Each engine confirms and reduces its own failures. Here those become one finding for each bug."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from fuzzproto.store.records import Finding, Hits, Merged
from fuzzproto.triage.cause import FlatLegs
from fuzzproto.triage.grouping import same_bug


@dataclass(slots=True)
class _Books:
    """One engine's, since it was last started."""

    firsts: list[tuple[int, int]] = field(default_factory=list)  # of each batch: its own number, and the run's
    ids: dict[int, int] = field(default_factory=dict)  # likewise, for findings
    hits: dict[int, int] = field(default_factory=dict)

    def number(self, own: int) -> int:
        if not (after := bisect(self.firsts, own, key=lambda pair: pair[0])):
            return -1
        theirs, ours = self.firsts[after - 1]
        return own - theirs + ours


class Findings:
    def __init__(self, earlier: Mapping[int, Finding], flat_legs: FlatLegs) -> None:
        self._findings, self._flat_legs = dict(earlier), flat_legs
        self._books: defaultdict[str, _Books] = defaultdict(_Books)
        self._next_id = max(earlier, default=0) + 1

    def start_afresh(self, engine: str) -> None:
        self._books.pop(engine, None)

    def numbered(self, engine: str, own: int, first: int) -> None:
        self._books[engine].firsts.append((own, first))

    def take(self, engine: str, news: Finding | Hits | Merged, seconds: float) -> Iterator[Finding | Hits | Merged]:
        books = self._books[engine]
        if isinstance(news, Hits):
            number = books.ids[news.finding]
            hits = self._findings[number].hits + news.hits - books.hits[news.finding]
            books.hits[news.finding], self._findings[number] = news.hits, replace(self._findings[number], hits=hits)
            yield Hits(number, hits)
        elif isinstance(news, Merged):
            books.hits[news.kept.id] += books.hits.pop(news.gone)
            if (gone := books.ids.pop(news.gone)) != books.ids[news.kept.id]:
                yield self._merge(books.ids[news.kept.id], gone)
            yield from self._put(books, news.kept, seconds)
        else:
            yield from self._put(books, news, seconds)

    def _put(self, books: _Books, own: Finding, seconds: float) -> Iterator[Finding | Merged]:
        cases = tuple(case._replace(number=books.number(case.number)) for case in own.cases)
        number = books.ids.get(own.id) or self._twin(own, besides=0) or self._new_id()
        before = self._findings.get(number)
        hits = (before.hits if before else 0) + own.hits - books.hits.get(own.id, 0)
        best = before if before and _rank(before) >= _rank(own) else replace(own, cases=cases)
        books.ids[own.id], books.hits[own.id] = number, own.hits
        self._findings[number] = replace(best, id=number, hits=hits, seconds=before.seconds if before else seconds)
        yield self._findings[number]
        if twin := self._twin(self._findings[number], besides=number):  # which only its cause has shown
            yield self._merge(twin, number)

    def _twin(self, finding: Finding, besides: int) -> int | None:
        others = (
            each for each in self._findings.values() if each.id != besides and each.confirmed == finding.confirmed
        )
        if finding.confirmed:
            return next((other.id for other in others if same_bug(finding, other, self._flat_legs)), None)
        return next((other.id for other in others if other.signature == finding.signature), None)

    def _merge(self, *numbers: int) -> Merged:
        kept, gone = sorted(map(self._findings.pop, numbers), key=lambda each: (not each.confirmed, each.id))
        best = max(kept, gone, key=_rank)
        self._findings[kept.id] = replace(best, id=kept.id, hits=kept.hits + gone.hits, seconds=kept.seconds)
        for books in self._books.values():
            books.ids = {own: kept.id if number == gone.id else number for own, number in books.ids.items()}
        return Merged(self._findings[kept.id], gone.id)

    def _new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1


def _rank(finding: Finding) -> tuple[bool, bool]:
    return finding.confirmed, finding.reduced
