"""Runs a job in a process of its own, which can enter a network namespace and be stopped at any moment."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import NamedTuple, Protocol, cast

from fuzzproto.engine import worker_link
from fuzzproto.errors import JobError, extension_error, internal_error
from fuzzproto.extend.secrets import redacted


class Note(NamedTuple):
    text: str


class _Failed(NamedTuple):
    message: str


class _Done(NamedTuple):
    pass


class JobPipe:
    """The job's end: it sends events, and sees whether it has been asked to stop."""

    connection: Connection

    def __init__(self) -> None:
        self.stopping = False
        self.winds_down = False  # until a job sets this, being asked to stop ends it at once

    def send(self, event: object) -> None:
        self.connection.send(event)

    def receive(self, wait: float | None = 0) -> object | None:
        """The next mail from the parent, if any comes within the wait."""
        try:
            return self.connection.recv() if self.connection.poll(wait) else None
        except (EOFError, ConnectionError):
            raise SystemExit from None

    def note(self, text: str) -> None:
        self.send(Note(redacted(text)))

    def on_stop(self, *_: object) -> None:
        self.stopping = True
        if not self.winds_down:
            raise SystemExit

    def on_unraisable(self, error: "sys.UnraisableHookArgs") -> None:
        """Python drops the exception of `on_stop` if the signal comes during a finalizer or a hook of fork."""
        if self.stopping and error.exc_type is SystemExit:
            worker_link.stop_again_soon()
        else:
            sys.__unraisablehook__(error)


class Job(Protocol):
    def run(self, channel: JobPipe) -> None: ...


class JobByMail:
    """Lets a worker load while another calibrates the target. Its real job is its first mail."""

    def run(self, channel: JobPipe) -> None:
        cast(Job, channel.receive(wait=None)).run(channel)


class Worker:
    """The parent's end."""

    def __init__(self, process: subprocess.Popen[bytes], connection: Connection) -> None:
        self._process, self.connection = process, connection
        self.interrupted = self.has_ended = False
        self._outbox: SimpleQueue[object] | None = None

    def interrupt(self, *_: object) -> None:
        """The first call lets the job wind down. The second does not wait."""
        if self.interrupted:
            self._process.kill()
        else:
            worker_link.ask_to_stop(self._process)
        self.interrupted = True

    def post(self, message: object) -> None:
        """Never blocks, since the worker may itself be waiting to send."""
        if self._outbox is None:
            self._outbox = SimpleQueue()
            threading.Thread(target=self._deliver, args=[self._outbox], daemon=True).start()
        if not self.has_ended:
            self._outbox.put(message)

    def receive(self) -> object | None:
        """The job's next event, or None at its end. Raises JobError if it has failed."""
        try:
            event = self.connection.recv()
        except (EOFError, OSError):
            event = _Done()
            if not self.interrupted:
                event = _Failed(f"the worker process ended with status {self._process.wait()}; run the job again")
        self.has_ended = isinstance(event, _Done | _Failed)
        if isinstance(event, _Failed):
            raise JobError(event.message)
        return None if self.has_ended else event

    def close(self) -> None:
        if self._outbox:
            self._outbox.put(None)
        self.connection.close()
        worker_link.ask_to_stop(self._process)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(3)
        with self._process:  # which closes its input, and waits
            self._process.kill()

    def _deliver(self, outbox: SimpleQueue[object]) -> None:
        with suppress(OSError, TypeError):  # the latter, if it is closed in the middle of a message
            for message in iter(outbox.get, None):
                self.connection.send(message)


@contextmanager
def start_worker(job: Job) -> Iterator[Worker]:
    with closing(Worker(*worker_link.spawn())) as worker:
        worker.connection.send(job)
        yield worker


def main() -> None:
    channel = JobPipe()
    sys.unraisablehook = channel.on_unraisable
    channel.connection = worker_link.connect(channel.on_stop)
    result: object = _Done()
    try:
        channel.connection.recv().run(channel)
    except JobError as error:
        result = _Failed(redacted(str(error)))
    except SystemExit as error:
        if not (blamed := extension_error(error)) or channel.stopping:
            raise
        result = _Failed(redacted(str(blamed)))
    except Exception as error:
        result = _Failed(redacted(internal_error(error)))
    worker_link.stop_watching()
    channel.winds_down = True
    with suppress(OSError):
        channel.send(result)
