"""Traces all the processes and threads of a target. They run freely, except the one that is being stepped."""

import errno
import os
import signal
from contextlib import suppress

from fuzzproto.process import tracer
from fuzzproto.process.procfs import descendants

_WAIT_FOR_THREADS = 0x40000000  # __WALL
_RESTART = 514  # ERESTARTNOHAND


class ThreadGone(Exception):
    """The thread has ended, or cannot go on."""


class TracedTasks:
    def __init__(self, supervisor: int) -> None:
        self._supervisor, self._watches_calls = supervisor, True

    def seize(self) -> None:
        """Attaches to every task. Once it returns, each of their system calls is seen."""
        pending = {
            task for task in descendants(self._supervisor) if task != self._supervisor and tracer.seize_for_calls(task)
        }
        while pending:
            task, status = self._wait()
            pending.discard(task)
            self._resume(task, status)

    def next_call(self) -> int:
        """A task that has stopped on its way into or out of a system call."""
        while True:
            task, status = self._wait()
            if tracer.is_call(status):
                return task
            self._resume(task, status)

    def next_signal(self, chosen: int) -> int:
        """Waits for the chosen task to stop, and returns its signal, or 0 if it has none. The others keep running."""
        self._watches_calls = False
        while True:
            task, status = self._wait()
            if task == chosen and not os.WIFSTOPPED(status):
                raise ThreadGone
            if task == chosen:
                return tracer.pending_signal(status)
            self._resume(task, status)

    def end(self) -> None:
        """Kills every task, and waits for each: a traced task's parent learns of its end only after its tracer has."""
        with suppress(ThreadGone):
            while True:
                for task in set(descendants(self._supervisor)) - {self._supervisor}:
                    with suppress(OSError):
                        os.kill(task, signal.SIGKILL)
                self._resume(*self._wait())

    def _wait(self) -> tuple[int, int]:
        try:
            return os.waitpid(-1, _WAIT_FOR_THREADS)
        except ChildProcessError:
            raise ThreadGone from None

    def _resume(self, task: int, status: int) -> None:
        if not os.WIFSTOPPED(status):
            return
        if tracer.is_interruption(status):  # which a wait with a timeout would otherwise report as an error
            registers = tracer.registers(task)
            if registers.orig_rax >= 0 and registers.rax == -errno.EINTR % (1 << 64):
                registers.rax = -_RESTART
                tracer.set_registers(task, registers)
        (tracer.to_next_call if self._watches_calls else tracer.go_on)(task, tracer.pending_signal(status))
