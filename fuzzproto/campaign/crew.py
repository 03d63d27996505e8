"""The manager's end of the seats: places each job on a worker, swaps mail with it, and notices when it is lost."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import uuid4

from fuzzproto.campaign.cluster import Client
from fuzzproto.campaign.seat import ABANDONED_AFTER, Errand, Left, Stop, exchange
from fuzzproto.engine.worker import Job
from fuzzproto.errors import JobError

_PERIOD, _EARLY_PERIOD, _EARLY_TURNS = 1.0, 0.25, 20  # seconds between two exchanges
_SILENT_SECONDS = ABANDONED_AFTER / 2
_LONGEST_WITHOUT_WORKERS, _LAST_SECONDS = 120.0, 5.0


class Placed(NamedTuple):
    worker: str


class Lost(NamedTuple):
    """With whatever it had not handed over."""

    why: str


@dataclass(slots=True)
class _Post:
    job: Job | None
    ticket: str = field(default_factory=lambda: uuid4().hex)
    worker: str = ""
    turn: int = 0
    mail: list[object] = field(default_factory=list)
    future: Any = None
    asked: float = 0.0
    is_ending: bool = False


class Crew:
    task = staticmethod(exchange)

    def __init__(self, client: Client) -> None:
        self._client = client
        self._posts: dict[str, _Post] = {}
        self.workers: dict[str, int] = {}  # with their threads
        self._counted = self._last_worker = time.monotonic()
        self._count_workers()

    def __contains__(self, name: str) -> bool:
        return name in self._posts

    def __len__(self) -> int:
        return len(self._posts)

    def hire(self, name: str, job: Job) -> None:
        self._posts[name] = _Post(job)

    def post(self, name: str, letter: object) -> None:
        if post := self._posts.get(name):
            post.mail.append(letter)

    def stop(self, name: str) -> None:
        """Asks it to wind down. The second time, it is killed."""
        if (post := self._posts.get(name)) and post.job:
            del self._posts[name]
        elif post:
            post.mail.append(Stop())
            post.is_ending = True

    def stop_all(self) -> None:
        for name in list(self._posts):
            self.stop(name)

    def dismiss(self) -> None:
        """Ends what is left after an error. A seat that this does not reach ends when it hears nothing more."""
        self.stop_all()
        deadline = time.monotonic() + _LAST_SECONDS
        with suppress(JobError):
            while self._posts and time.monotonic() < deadline:
                time.sleep(_EARLY_PERIOD / 5)
                deque(self.events(), maxlen=0)

    def events(self) -> Iterator[tuple[str, object]]:
        """Those that have come by now."""
        now = time.monotonic()
        if now > self._counted + _PERIOD:
            self._count_workers()
        for name, post in list(self._posts.items()):
            for event in self._attend(post, now) if name in self._posts else ():
                if isinstance(event, Lost | Left):
                    self._posts.pop(name, None)
                yield name, event

    def _attend(self, post: _Post, now: float) -> list[object]:
        events: list[object] = []
        if not post.worker and self.workers:
            load = Counter(each.worker for each in self._posts.values())
            post.worker = min(self.workers, key=lambda worker: (load[worker] + 1) / self.workers[worker])
            events.append(Placed(post.worker))
        if not post.worker:
            return events
        if post.worker not in self.workers:
            return [Lost(f"its worker {post.worker} is gone")]
        if post.future and post.future.done():
            try:
                events += post.future.result(timeout=_SILENT_SECONDS)
            except Exception as error:
                return [Lost(f"its worker {post.worker} failed with {error!r}")]
            post.future = None
        elif post.future and now > post.asked + _SILENT_SECONDS:
            return [Lost(f"its worker {post.worker} does not answer")]
        period = _EARLY_PERIOD if post.turn < _EARLY_TURNS or post.is_ending else _PERIOD
        if not post.future and now >= post.asked + period:
            key, errand = f"fuzzproto-{post.ticket}-{post.turn}", Errand(post.ticket, post.turn, post.job, post.mail)
            post.future = self._client.submit(self.task, errand, key=key, workers=[post.worker])
            post.job, post.mail, post.turn, post.asked = None, [], post.turn + 1, now
        return events

    def _count_workers(self) -> None:
        try:
            self.workers, self._counted = self._client.nthreads(), time.monotonic()
        except Exception:
            raise JobError("the scheduler is gone; start it again, and go on with --resume") from None
        if self.workers:
            self._last_worker = self._counted
        elif self._counted > self._last_worker + _LONGEST_WITHOUT_WORKERS:
            raise JobError("the cluster has no worker; start some with 'dask worker', and go on with --resume")
