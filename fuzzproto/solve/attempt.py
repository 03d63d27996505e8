"""Traces one leg and solves its branches in a child process, so that a crash or a runaway query loses only that."""

import os
import resource
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from fuzzproto.process.procfs import status_of
from fuzzproto.process.spawn import PR_SET_PDEATHSIG, prctl
from fuzzproto.process.stepping.tasks import TracedTasks
from fuzzproto.solve.frontier import Frontier, Goal
from fuzzproto.solve.negate import SolverEvent, negate
from fuzzproto.solve.symbolic_input import SymbolicInput
from fuzzproto.solve.symbolic_tracer import trace_input

TRACING_SECONDS, _SOLVING_SECONDS = 10.0, 10.0
_GRACE = 10.0  # for a last query
_MEMORY = 2 << 30  # beyond what the process has at first
_UNREAD = "the target was not seen to read the leg from a socket; where ptrace is restricted, --isolate helps"


class Attempt:
    """Creating one attaches its child process to the target. Send the leg only after that."""

    def __init__(self, supervisor: int, symbolic_input: SymbolicInput, frontier: Frontier) -> None:
        self.symbolic_input = symbolic_input
        self.trouble = "the attempt crashed or passed a limit"  # until the child reports how it ended
        self._pipe, sending_end = Pipe(duplex=False)
        self._process = os.fork()
        if not self._process:
            _work(TracedTasks(supervisor), symbolic_input, frontier, sending_end)
        sending_end.close()
        with suppress(EOFError):
            self._pipe.recv()

    def taken(self) -> set[Goal]:
        """The branch sides that the case took. Blocks until the child has finished with the target."""
        return next(self._received(), set())

    def results(self) -> Iterator[SolverEvent]:
        return self._received()

    def _received(self) -> Iterator[Any]:
        with suppress(EOFError):
            while not isinstance(item := self._pipe.recv(), str):
                yield item
            self.trouble = item

    def close(self) -> None:
        os.kill(self._process, signal.SIGKILL)
        os.waitpid(self._process, 0)
        self._pipe.close()


def _work(tasks: TracedTasks, symbolic_input: SymbolicInput, frontier: Frontier, pipe: Connection) -> NoReturn:
    try:
        _limit_resources()
        tasks.seize()
        pipe.send("ready")
        path = trace_input(tasks, symbolic_input, frontier, time.monotonic() + TRACING_SECONDS)
        tasks.end()
        if path:
            pipe.send(path.taken)
            frontier.settled |= path.taken
            for result in negate(path, frontier, time.monotonic() + _SOLVING_SECONDS):
                pipe.send(result)
        pipe.send("" if path else _UNREAD)
    except Exception as error:
        pipe.send(repr(error))
    finally:
        os._exit(0)


def _limit_resources() -> None:
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, TRACING_SECONDS + _SOLVING_SECONDS + _GRACE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # there is a lower limit already
        limit = _MEMORY + (int(status_of(os.getpid(), "VmSize")) << 10)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # hides what a solver prints when it aborts
