"""The parent's end of several workers, which it makes look like one."""

import time
from bisect import bisect
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzproto.engine.fuzz import Ended, FuzzJob, Started
from fuzzproto.engine.scouts import Alone, Seat, Shared, Suspect, Waiting
from fuzzproto.engine.worker import Note, Worker, events_of
from fuzzproto.session.case import Case
from fuzzproto.store.records import Batch, Ending, Finding, Hits, Merged

_EACH_ON_ITS_OWN = (Ending.TIME, Ending.CASES, Ending.EXHAUSTED)


class Team:
    def __init__(self, job: FuzzJob, workers: Sequence[Worker]) -> None:
        self._job, self._workers = job, workers
        self._lead, *self._scouts = workers
        self._first = self._next = job.earlier.next_case
        self._numbers: list[list[tuple[int, int]]] = [[] for _ in workers]  # each batch's first: its own, and ours
        self._counted = [self._first] * len(workers)
        self._planned = [job.earlier.planned] * len(workers)
        self._seconds = job.earlier.seconds
        self._held: deque[object] = deque()  # findings whose cases have yet to get their numbers
        self._notes: set[str] = set()
        self._trouble: Ending | None = None
        self.interrupted = False

    def interrupt(self, *_: object) -> None:
        self.interrupted = True
        for worker in self._workers:
            worker.interrupt()

    def events(self) -> Iterator[object]:
        is_alone = False
        for place, event in events_of(self._workers):
            yield from self._translated(place, event)
            while self._held and (renumbered := self._renumbered(self._held[0])):
                self._held.popleft()
                yield renumbered
            if not is_alone and all(scout.has_ended for scout in self._scouts):
                is_alone = True
                self._lead.post(Alone())
        yield from (self._renumbered(event, at_any_cost=True) for event in self._held)

    def _translated(self, place: int, event: object) -> Iterator[object]:
        match event:
            case Note(text) if text in self._notes:
                pass
            case Note(text):
                self._notes.add(text)
                yield event
            case Started() if not place:
                self._brief(event)
                yield event
            case Batch():
                yield self._merged(place, event)
            case Suspect():
                self._lead.post(event)
            case Finding() | Hits() | Merged():
                self._held.append(event)
            case Waiting(reason) | Ended(reason) if reason not in _EACH_ON_ITS_OWN:
                self._stop_for(reason, place)
                yield from [Ended(self._trouble or reason)] * (isinstance(event, Ended) and not place)
            case Ended(reason) if not place:
                yield Ended(self._trouble or reason)
            case Started() | Waiting() | Ended():
                pass
            case _:
                yield event

    def _brief(self, start: Started) -> None:
        """The scouts play the sessions as the first worker's experiments have left them."""
        job = replace(self._job, sessions=start.sessions, plan=replace(self._job.plan, added=start.added), revise=False)
        for place, scout in enumerate(self._scouts, 1):
            scout.post(replace(job, seat=Seat(place, len(self._workers), time.monotonic()), inherited=()))

    def _stop_for(self, reason: Ending, place: int) -> None:
        if place and reason is Ending.INTERRUPTED:
            return
        if place:
            self._trouble = reason
        for worker in self._workers if place else self._scouts:
            if not worker.interrupted:
                worker.interrupt()

    def _merged(self, place: int, batch: Batch) -> Batch:
        first, self._next = self._next, self._next + len(batch.outcomes)
        self._numbers[place].append((batch.first, first))
        self._counted[place], self._planned[place] = batch.first + len(batch.outcomes), batch.planned
        self._seconds = max(self._seconds, batch.seconds)
        for other in self._workers if batch.learned.kept else ():
            if other is not self._workers[place]:
                other.post(Shared(batch.learned.kept))
        transcripts = {number - batch.first + first: heard for number, heard in batch.transcripts.items()}
        return batch._replace(first=first, seconds=self._seconds, transcripts=transcripts, planned=min(self._planned))

    def _renumbered(self, event: object, at_any_cost: bool = False) -> object | None:
        if isinstance(event, Merged):
            kept = self._renumbered(event.kept, at_any_cost)
            return event._replace(kept=kept) if isinstance(kept, Finding) else None
        if not isinstance(event, Finding):
            return event
        numbers = [self._number(case) for case in event.cases]
        if None in numbers and not at_any_cost:
            return None
        cases = (case._replace(number=-1 if to is None else to) for case, to in zip(event.cases, numbers, strict=True))
        return replace(event, cases=tuple(cases))

    def _number(self, case: Case) -> int | None:
        if case.number < self._first:
            return case.number
        count, place = divmod(case.number - self._first, len(self._workers))
        if (own := self._first + count) >= self._counted[place]:
            return None
        theirs, ours = self._numbers[place][bisect(self._numbers[place], own, key=lambda pair: pair[0]) - 1]
        return own - theirs + ours
