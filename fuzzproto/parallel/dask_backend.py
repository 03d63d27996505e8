"""The back end for a Dask cluster: places each job on a host, swaps mail with it, and notices when it is lost."""

import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self
from uuid import uuid4

from fuzzproto.engine.worker import Job
from fuzzproto.errors import JobError
from fuzzproto.parallel.backend import Exited, Placed
from fuzzproto.parallel.cluster import DaskClient
from fuzzproto.parallel.dask_host import ABANDONED_AFTER, Interrupt, PollRequest, poll

_WAIT = 0.05
_PERIOD, _EARLY_PERIOD, _EARLY_TURNS = 1.0, 0.25, 20  # seconds between two polls
_SILENT_SECONDS = ABANDONED_AFTER / 2
_LONGEST_WITHOUT_HOSTS, _LAST_SECONDS = 120.0, 5.0


@dataclass(slots=True)
class _WorkerHandle:
    job: Job | None  # until it has been sent
    ticket: str = field(default_factory=lambda: uuid4().hex)
    host: str = ""
    turn: int = 0
    mail: list[object] = field(default_factory=list)
    future: Any = None
    polled: float = 0.0
    is_ending: bool = False


class DaskBackend:
    """A host is what Dask calls a worker. Use it as a context manager, which ends what is left after an error."""

    task = staticmethod(poll)

    def __init__(self, client: DaskClient) -> None:
        self._client = client
        self._handles: dict[str, _WorkerHandle] = {}
        self.hosts: dict[str, int] = {}  # with their threads
        self._counted = self._last_host = time.monotonic()
        self._count_hosts()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """A job that this does not reach ends when it hears nothing more."""
        for name in self.running:
            self.interrupt(name)
        deadline = time.monotonic() + _LAST_SECONDS
        with suppress(JobError):
            while self._handles and time.monotonic() < deadline:
                self.events()

    @property
    def running(self) -> Collection[str]:
        return list(self._handles)

    def start(self, name: str, job: Job) -> None:
        self._handles[name] = _WorkerHandle(job)

    def post(self, name: str, mail: object) -> None:
        if handle := self._handles.get(name):
            handle.mail.append(mail)

    def interrupt(self, name: str) -> None:
        if (handle := self._handles.get(name)) and handle.job:
            del self._handles[name]
        elif handle:
            handle.mail.append(Interrupt())
            handle.is_ending = True

    def events(self) -> list[tuple[str, object]]:
        time.sleep(_WAIT)
        now = time.monotonic()
        if now > self._counted + _PERIOD:
            self._count_hosts()
        events = [(name, event) for name, handle in self._handles.items() for event in self._poll(handle, now)]
        for name, event in events:
            if isinstance(event, Exited):
                del self._handles[name]
        return events

    def _poll(self, handle: _WorkerHandle, now: float) -> list[object]:
        events: list[object] = []
        if not handle.host and self.hosts:
            load = Counter(each.host for each in self._handles.values())
            handle.host = min(self.hosts, key=lambda host: (load[host] + 1) / self.hosts[host])
            events.append(Placed(handle.host))
        if not handle.host:
            return events
        if handle.host not in self.hosts:
            return [Exited(f"its worker {handle.host} is gone", is_lost=True)]
        if handle.future and handle.future.done():
            try:
                events += handle.future.result(timeout=_SILENT_SECONDS)
            except Exception as error:
                return [Exited(f"its worker {handle.host} failed with {error!r}", is_lost=True)]
            handle.future = None
        elif handle.future and now > handle.polled + _SILENT_SECONDS:
            return [Exited(f"its worker {handle.host} does not answer", is_lost=True)]
        period = _EARLY_PERIOD if handle.turn < _EARLY_TURNS or handle.is_ending else _PERIOD
        if not handle.future and now >= handle.polled + period:
            request = PollRequest(handle.ticket, handle.turn, handle.job, handle.mail)
            key = f"fuzzproto-{handle.ticket}-{handle.turn}"
            handle.future = self._client.submit(self.task, request, key=key, workers=[handle.host])
            handle.job, handle.mail, handle.turn, handle.polled = None, [], handle.turn + 1, now
        return events

    def _count_hosts(self) -> None:
        try:
            self.hosts, self._counted = self._client.nthreads(), time.monotonic()
        except Exception:
            raise JobError("the scheduler is gone; start it again, and go on with --resume") from None
        if self.hosts:
            self._last_host = self._counted
        elif self._counted > self._last_host + _LONGEST_WITHOUT_HOSTS:
            raise JobError("the cluster has no worker; start some with 'dask worker', and go on with --resume")
