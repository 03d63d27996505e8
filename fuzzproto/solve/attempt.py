"""One following and its solving, in a process of its own, so that a crash or a runaway costs only that."""

import os
import resource
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from fuzzproto.process.locations import status_of
from fuzzproto.process.spawn import PR_SET_PDEATHSIG, prctl
from fuzzproto.process.stepping.tasks import Tasks
from fuzzproto.solve.follow import follow
from fuzzproto.solve.frontier import Frontier, Goal
from fuzzproto.solve.negate import Result, negate
from fuzzproto.solve.subject import Subject

FOLLOWING_SECONDS, _SOLVING_SECONDS = 10.0, 10.0
_GRACE = 10.0  # for a last query
_MEMORY = 2 << 30  # beyond what the process has at first
_UNREAD = "the target was not seen to read the leg from a socket; where ptrace is restricted, --isolate helps"


class Attempt:
    """It has taken the target over once it is made. Then send the leg."""

    def __init__(self, supervisor: int, subject: Subject, frontier: Frontier) -> None:
        self.subject = subject
        self.trouble = "the attempt crashed or passed a limit"  # until it says otherwise
        self._news, theirs = Pipe(duplex=False)
        self._process = os.fork()
        if not self._process:
            _work(Tasks(supervisor), subject, frontier, theirs)
        theirs.close()
        with suppress(EOFError):
            self._news.recv()

    def taken(self) -> set[Goal]:
        """The sides that the case took. It returns once the attempt has let go of the target."""
        return next(self._received(), set())

    def results(self) -> Iterator[Result]:
        return self._received()

    def _received(self) -> Iterator[Any]:
        with suppress(EOFError):
            while not isinstance(news := self._news.recv(), str):
                yield news
            self.trouble = news

    def close(self) -> None:
        os.kill(self._process, signal.SIGKILL)
        os.waitpid(self._process, 0)
        self._news.close()


def _work(tasks: Tasks, subject: Subject, frontier: Frontier, news: Connection) -> NoReturn:
    try:
        _confine()
        tasks.seize()
        news.send("ready")
        path = follow(tasks, subject, frontier, time.monotonic() + FOLLOWING_SECONDS)
        tasks.end()
        if path:
            news.send(path.taken)
            frontier.settled |= path.taken
            for result in negate(path, frontier, time.monotonic() + _SOLVING_SECONDS):
                news.send(result)
        news.send("" if path else _UNREAD)
    except Exception as error:
        news.send(repr(error))
    finally:
        os._exit(0)


def _confine() -> None:
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, FOLLOWING_SECONDS + _SOLVING_SECONDS + _GRACE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # there is a lower limit already
        limit = _MEMORY + (int(status_of(os.getpid(), "VmSize")) << 10)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # a solver that aborts has its last words
