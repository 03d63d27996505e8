"""Runs a job in a process of its own, which can enter a network namespace and be stopped at any moment."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, Protocol

from fuzzproto.errors import JobError, extension_error, internal_error
from fuzzproto.extend.secrets import redacted

_TICK = 0.25


class Note(NamedTuple):
    text: str


class _Failed(NamedTuple):
    message: str


class _Done(NamedTuple):
    pass


class Channel:
    """The job's end: it sends events, and sees whether it has been asked to stop."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._parent = connection, os.getppid()
        self.stopping = False
        self.winds_down = False  # until a job sets this, being asked to stop ends it at once

    def send(self, event: object) -> None:
        self._connection.send(event)

    def note(self, text: str) -> None:
        self.send(Note(redacted(text)))

    def on_stop(self, *_: object) -> None:
        self.stopping = True
        if not self.winds_down:
            raise SystemExit

    def on_tick(self, *_: object) -> None:
        while os.getppid() == self._parent:
            if not _is_suspended(self._parent):
                signal.setitimer(signal.ITIMER_REAL, _TICK)
                return
            time.sleep(_TICK / 2)  # Ctrl-Z reaches only the parent, and the traffic has to stop too
        os._exit(1)  # fuzzproto was killed; the keeper sees us go, and ends the target


def _is_suspended(process: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].startswith(b" T")
    return False


class Job(Protocol):
    def run(self, channel: Channel) -> None: ...


class Worker:
    """The parent's end."""

    def __init__(self, process: subprocess.Popen[bytes], connection: Connection) -> None:
        self._process, self._connection = process, connection
        self.interrupted = False

    def interrupt(self, *_: object) -> None:
        """The first call lets the job wind down. The second does not wait."""
        self._process.send_signal(signal.SIGKILL if self.interrupted else signal.SIGTERM)
        self.interrupted = True

    def events(self) -> Iterator[object]:
        """Yields None now and then while nothing happens, so that a display can move on."""
        told = False
        while True:
            try:
                event = self._connection.recv() if self._connection.poll(_TICK) else None
            except (EOFError, OSError):
                if self.interrupted:
                    return
                raise JobError(
                    f"the worker process ended with status {self._process.wait()}; run the job again"
                ) from None
            if isinstance(event, _Failed):
                raise JobError(event.message)
            if isinstance(event, _Done):
                return
            if event is None and self.interrupted and not told:
                told, event = True, Note("finishing the current case; press Ctrl-C again to stop at once")
            yield event


@contextmanager
def start_worker(job: Job) -> Iterator[Worker]:
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from fuzzproto.engine.worker import main; main()", str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
    with Connection(ours.detach()) as connection:
        try:
            connection.send(job)
            yield Worker(process, connection)
        finally:
            connection.close()
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            process.kill()
            process.wait()


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    channel = Channel(connection)
    signal.signal(signal.SIGTERM, channel.on_stop)
    signal.signal(signal.SIGALRM, channel.on_tick)
    signal.setitimer(signal.ITIMER_REAL, _TICK)
    result: object = _Done()
    try:
        connection.recv().run(channel)
    except JobError as error:
        result = _Failed(redacted(str(error)))
    except SystemExit as error:
        if not (blamed := extension_error(error)) or channel.stopping:
            raise
        result = _Failed(redacted(str(blamed)))
    except Exception as error:
        result = _Failed(redacted(internal_error(error)))
    signal.setitimer(signal.ITIMER_REAL, 0)
    channel.winds_down = True
    with suppress(OSError):
        channel.send(result)
