"""The worker's end. A job runs on by itself in a process of its own, and a short task now and then swaps its mail."""

import threading
import time
from collections.abc import Sequence
from queue import SimpleQueue
from typing import NamedTuple

from fuzzproto.engine.worker import Job, Worker, start_worker
from fuzzproto.errors import JobError
from fuzzproto.store.records import Batch, Finding, Hits, Merged

ABANDONED_AFTER = 45.0  # seconds without a word from the manager


class Stop(NamedTuple):
    """Mail that asks the job to wind down."""


class Left(NamedTuple):
    """A job's last event."""

    problem: str


class Errand:
    """Neither a tuple nor a dataclass, which Dask would search for tasks."""

    def __init__(self, ticket: str, turn: int, job: Job | None, mail: Sequence[object]) -> None:
        self.ticket, self.turn, self.mail = ticket, turn, mail
        self.job = job  # in the first turn


class _Seat:
    def __init__(self, job: Job) -> None:
        self._outbox: SimpleQueue[object] = SimpleQueue()
        self._worker: Worker | None = None
        self._is_seated = threading.Event()
        self._asked, self._turn = time.monotonic(), -1
        self._answer: list[object] = []
        threading.Thread(target=self._attend, args=[job], daemon=True).start()

    @property
    def is_abandoned(self) -> bool:
        return time.monotonic() > self._asked + ABANDONED_AFTER

    def swap(self, turn: int, mail: Sequence[object]) -> list[object]:
        """Dask may run a task twice, and then gets the same answer."""
        self._asked = time.monotonic()
        if turn != self._turn:
            self._is_seated.wait()
            for letter in mail:
                if self._worker and isinstance(letter, Stop):
                    self._worker.interrupt()
                elif self._worker:
                    self._worker.post(letter)
            self._turn, self._answer = turn, [self._outbox.get() for _ in range(self._outbox.qsize())]
        return self._answer

    def _attend(self, job: Job) -> None:
        held: list[object] = []  # news of a finding, until the batch that has its case has gone out
        problem = ""
        try:
            with start_worker(job) as self._worker:
                self._is_seated.set()
                for event in self._worker.events():
                    if self.is_abandoned:
                        break
                    if isinstance(event, Finding | Hits | Merged):
                        held.append(event)
                    elif event is not None:
                        self._outbox.put(event)
                    while held and isinstance(event, Batch):
                        self._outbox.put(held.pop(0))
        except (JobError, OSError) as error:
            problem = str(error)
        self._worker = None
        self._is_seated.set()
        for event in (*held, Left(problem)):
            self._outbox.put(event)


_seats: dict[str, _Seat] = {}


def exchange(errand: Errand) -> list[object]:
    """The task."""
    for name, seat in list(_seats.items()):
        if seat.is_abandoned:
            _seats.pop(name, None)
    if errand.job and errand.ticket not in _seats:
        _seats[errand.ticket] = _Seat(errand.job)
    return _seats[errand.ticket].swap(errand.turn, errand.mail)
