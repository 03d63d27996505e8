"""The cluster's end. A job runs on by itself in a process of its own, and a short task now and then swaps its mail."""

import threading
import time
from collections.abc import Sequence
from queue import SimpleQueue
from typing import NamedTuple

from fuzzproto.engine.worker import Job, Worker, start_worker
from fuzzproto.errors import JobError
from fuzzproto.parallel.backend import Exited

ABANDONED_AFTER = 45.0  # seconds without a word from the coordinator
_WAIT = 0.25


class Interrupt(NamedTuple):
    """Mail that asks the job to wind down."""


class PollRequest:
    """Neither a tuple nor a dataclass, which Dask would search for tasks."""

    def __init__(self, ticket: str, turn: int, job: Job | None, mail: Sequence[object]) -> None:
        self.ticket, self.turn, self.mail = ticket, turn, mail
        self.job = job  # in the first turn


class _RemoteWorker:
    def __init__(self, job: Job) -> None:
        self._outbox: SimpleQueue[object] = SimpleQueue()
        self._worker: Worker | None = None
        self._has_started = threading.Event()
        self._polled, self._turn = time.monotonic(), -1
        self._answer: list[object] = []
        threading.Thread(target=self._run, args=[job], daemon=True).start()

    @property
    def is_abandoned(self) -> bool:
        return time.monotonic() > self._polled + ABANDONED_AFTER

    def swap(self, turn: int, mail: Sequence[object]) -> list[object]:
        """Dask may run a task twice, and then gets the same answer."""
        self._polled = time.monotonic()
        if turn != self._turn:
            self._has_started.wait()
            for letter in mail:
                if self._worker and isinstance(letter, Interrupt):
                    self._worker.interrupt()
                elif self._worker:
                    self._worker.post(letter)
            self._turn, self._answer = turn, [self._outbox.get() for _ in range(self._outbox.qsize())]
        return self._answer

    def _run(self, job: Job) -> None:
        problem = ""
        try:
            with start_worker(job) as worker:
                self._worker = worker
                self._has_started.set()
                while not worker.has_ended and not self.is_abandoned:
                    if worker.connection.poll(_WAIT) and (event := worker.receive()) is not None:
                        self._outbox.put(event)
        except (JobError, OSError) as error:
            problem = str(error)
        self._worker = None
        self._has_started.set()
        self._outbox.put(Exited(problem))


_workers: dict[str, _RemoteWorker] = {}  # by ticket


def poll(request: PollRequest) -> list[object]:
    """The Dask task. It delivers a job's mail, and returns the job's events since the last time."""
    for ticket, worker in list(_workers.items()):
        if worker.is_abandoned:
            _workers.pop(ticket, None)
    if request.job and request.ticket not in _workers:
        _workers[request.ticket] = _RemoteWorker(request.job)
    return _workers[request.ticket].swap(request.turn, request.mail)
