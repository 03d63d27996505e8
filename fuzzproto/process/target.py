"""What can be seen of a program under test, whether it runs here or behind an agent."""

import signal
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from fuzzproto.process.procfs import FAULTS
from fuzzproto.process.runtimes import is_runtime, runtime_depth
from fuzzproto.transport.base import Transport


class ExitStatus(NamedTuple):
    code: int  # the exit status, or minus the signal
    site: str = ""
    callers: str = ""  # a rough guess, good only for telling paths to one site apart
    ends_loop: bool = False  # AFL++'s persistent loop has had all its rounds

    @property
    def is_fault(self) -> bool:
        """Whether it was killed by a signal that a bug raises, such as SIGSEGV."""
        return -self.code in FAULTS

    @property
    def manner(self) -> str:
        if self.code >= 0:
            return f"exit status {self.code}"
        return signal.Signals(-self.code).name if -self.code in set(signal.Signals) else f"signal {-self.code}"

    def __str__(self) -> str:
        return f"{self.manner} at {self.site}" if self.site else self.manner


class Frame(NamedTuple):
    function: str  # empty without symbols
    place: str  # file:line, or else module+offset
    own: bool  # not in a runtime, a standard library or an interpreter

    def __str__(self) -> str:
        return f"{self.function} ({self.place})" if self.function else self.place


Stack = tuple[Frame, ...]  # innermost first


def without_runtime(frames: Sequence[Frame]) -> Stack:
    """Those of a runtime that is linked or inlined into the program no longer count as its own."""
    inside = runtime_depth((frame.function, frame.place) for frame in frames)
    return tuple(
        frame._replace(own=False) if depth < inside or is_runtime(frame.function, frame.place) else frame
        for depth, frame in enumerate(frames)
    )


class Usage(NamedTuple):
    memory: int = 0  # bytes by which a process's peak has risen
    cpu: float = 0.0  # seconds

    def plus(self, later: "Usage") -> "Usage":
        return Usage(self.memory + later.memory, self.cpu + later.cpu)


class Target(Protocol):
    def launch(self, transport: Transport, hold: bool) -> Transport:
        """Starts it afresh, and says where it listens once it does. With `hold`, a failure is kept for `stack`."""

    def exit_status(self, wait: float = 0) -> ExitStatus | None:
        """How it has ended, if it has or does within the wait."""

    def settle(self, timeout: float) -> bool:
        """Waits until it is idle or dead, so that a failure is blamed on the case that caused it."""

    def read_output(self) -> bytes:
        """What it has written since the last call."""

    def usage(self) -> Usage:
        """What it has used since the last call."""

    def busy_site(self) -> str:
        """Stops a task that spins, and says roughly where."""

    def stack(self) -> Stack:
        """Where a held target crashed or is stuck, according to gdb. It has to be launched again afterwards."""
