"""The back end for workers on this machine."""

from collections.abc import Collection
from contextlib import ExitStack
from multiprocessing.connection import wait
from typing import Self

from fuzzproto.engine.worker import Job, Note, Worker, start_worker
from fuzzproto.errors import JobError
from fuzzproto.parallel.backend import Exited

_WAIT = 0.05
_SLOW_TO_STOP = 5  # waits


class LocalBackend:
    """Use it as a context manager, which ends whatever still runs."""

    def __init__(self) -> None:
        self._workers: dict[str, Worker] = {}
        self._resources = ExitStack()
        self._waits_since_interrupt = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def running(self) -> Collection[str]:
        return list(self._workers)

    def start(self, name: str, job: Job) -> None:
        self._workers[name] = self._resources.enter_context(start_worker(job))

    def post(self, name: str, mail: object) -> None:
        if worker := self._workers.get(name):
            worker.post(mail)

    def interrupt(self, name: str) -> None:
        if worker := self._workers.get(name):
            worker.interrupt()

    def events(self) -> list[tuple[str, object]]:
        ready = wait([worker.connection for worker in self._workers.values()], _WAIT)
        names = [name for name, worker in self._workers.items() if worker.connection in ready]
        if not names and (slow := next((name for name, each in self._workers.items() if each.interrupted), None)):
            self._waits_since_interrupt += 1
            if self._waits_since_interrupt == _SLOW_TO_STOP:
                return [(slow, Note("finishing the current case; press Ctrl-C again to stop at once"))]
        return [(name, self._receive(name)) for name in names]

    def _receive(self, name: str) -> object:
        worker = self._workers[name]
        try:
            event = worker.receive()
        except JobError as error:
            event = Exited(str(error))
        if worker.has_ended:
            del self._workers[name]
        return Exited() if event is None else event
