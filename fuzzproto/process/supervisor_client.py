"""The target's processes as the worker sees them, by way of the supervisor."""

import ctypes
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from fuzzproto.errors import JobError
from fuzzproto.process import debugger
from fuzzproto.process.launch_command import supervisor_environment
from fuzzproto.process.namespace_limits import namespace_remedy
from fuzzproto.process.port_owners import PortOwners
from fuzzproto.process.procfs import descendants, site_of, status_of
from fuzzproto.process.target import ExitStatus, Stack, Usage
from fuzzproto.process.task_states import RUNNING, SLEEPING, TaskStates
from fuzzproto.process.usage import UsageMeter
from fuzzproto.transport.base import Transport
from fuzzproto.transport.driver import has_one_core

_OUTPUT_KEPT = 1 << 22
_CLOSE_ON_EXEC = 1
_SPIN, _PATIENT_SPIN, _SHORT_SLEEP = 0.001, 0.004, 0.0001
_GRACE = 3.0  # seconds that a process gets to end, after each of two signals

CodeOffset = tuple[str, int]  # a file of code, and an offset in it


class _UntracedLaunch(NamedTuple):
    variables: dict[str, str]
    idle_after: float  # seconds of sleep


class ForkServerHandshake(NamedTuple):
    map_size: int
    dictionary: list[bytes]


@dataclass(frozen=True, slots=True)
class Probes:
    variables: dict[str, str] = field(default_factory=dict)
    forks: bool = False  # it has AFL++'s fork server
    blocks: bool = False
    sandbox: Sequence[str] | None = None  # the paths that it keeps, if there is one
    symbolizer: str | None = None  # the program with which we name the frames in its sanitizer's reports
    stops_gently: bool = False  # so that it writes its coverage counters


def require_linux() -> None:
    if sys.platform != "linux":
        raise JobError("starting the target needs Linux; start it yourself, and give its URL with --target")


def _memory_file() -> int:
    """Through the C library, since some builds of Python, such as conda's, have no os.memfd_create."""
    if (descriptor := ctypes.CDLL(None, use_errno=True).memfd_create(b"fuzzproto", _CLOSE_ON_EXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(descriptor)


class SupervisedProcess(ABC):
    """Use it as a context manager, and `start` it as often as needed."""

    def __init__(self, trace: bool, note: Callable[[str], None], probes: Probes | None) -> None:
        self.traced, self._note, self.probes = trace, note, probes or Probes()
        self.reached_code: set[CodeOffset] = set()  # where breakpoints were hit, in any launch
        self._blocks: list[int] = []  # those hit since `take_blocks`
        self._untraced: _UntracedLaunch | None = None
        self.handshake: ForkServerHandshake | None = None
        self._is_starting = self._is_rearming = False
        self.is_concurrent = False  # it has been seen with more than one thread or process
        self._exit_status: ExitStatus | None = None
        self._running = False
        self._states = TaskStates()
        self._unread = b""
        self._program = self._unstartable = self._sandbox_problem = ""
        self._meter = UsageMeter()
        self._held: int | None = None  # the task that failed
        self._passed_on = False  # by its own handler
        self._read_up_to = 0
        self._leader: int | None = None  # the first task of this launch
        self._port_owners: PortOwners | None = None

    def __enter__(self) -> Self:
        require_linux()
        import fcntl

        self._output = _memory_file()  # a full disk must not change how the target behaves
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        self._rearming = _memory_file()
        self._descriptors, their_end = socket.socketpair()  # for passing the target its standard input and output
        choices = map(int, (self.traced, self.probes.forks, self.probes.blocks, self.probes.stops_gently))
        arguments = map(str, (os.getpid(), self._output, self._rearming, their_end.fileno(), *choices))
        self.events, events_end = os.pipe()
        self._supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", "fuzzproto.process.supervisor", json.dumps(self.probes.sandbox), *arguments],
            stdin=subprocess.PIPE,
            stdout=events_end,
            pass_fds=[self._output, self._rearming, their_end.fileno()],
            env=supervisor_environment(bool(self.probes.symbolizer)),
            start_new_session=True,  # so that it outlives a signal to our whole group, and cleans up
        )
        os.close(events_end)
        their_end.close()
        self._poller = select.poll()
        self._poller.register(self.events, select.POLLIN)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(JobError):
            self.stop()
        self._supervisor.communicate()
        self._descriptors.close()
        for descriptor in (self.events, self._output, self._rearming):
            os.close(descriptor)

    @abstractmethod
    def launch(self, transport: Transport, hold: bool) -> Transport: ...

    @property
    def supervisor(self) -> int:
        return self._supervisor.pid

    @property
    def tasks(self) -> list[int]:
        return list(self._states.tasks)

    def start(
        self, command: Sequence[str], variables: dict[str, str], hold: bool, standard_io: socket.socket | None = None
    ) -> None:
        """With `hold`, a task that faults is suspended for the debugger. `standard_io` is closed here."""
        self.stop()
        self._forget_output()
        self._leader = self._port_owners = None
        self._exit_status, self._held, self._meter, self._running, self._program = (
            None,
            None,
            UsageMeter(),
            True,
            command[0],
        )
        assert self._supervisor.stdin
        variables = variables | self.probes.variables | (self._untraced.variables if self._untraced else {})
        if standard_io:
            with standard_io:
                socket.send_fds(self._descriptors, [b"."], [standard_io.fileno()])
        launch = [command, variables, hold, bool(self._untraced), bool(standard_io)]
        self._supervisor.stdin.write(json.dumps(launch).encode() + b"\n")
        self._supervisor.stdin.flush()
        self._is_starting = True
        while self._running and self._is_starting:  # until its exec, it would pass for an idle target
            self._listen(1)

    def watch_port(self, transport: Transport) -> None:
        """From now on, the end of the process that listens there is the target's, even if a wrapper restarts it."""
        processes = self._states.processes()
        if processes != [self._leader]:
            self._port_owners = PortOwners(transport, processes)

    def stop(self) -> None:
        if self.probes.stops_gently and self._running:
            self._ask_to_exit()
        while self._running:
            self._supervisor.terminate()
            self._listen(0.1)

    @contextmanager
    def untraced(self, variables: dict[str, str], idle_after: float) -> Iterator[None]:
        """Meanwhile it starts untraced, for another tracer, and counts as idle only after so many seconds of sleep."""
        self._untraced = _UntracedLaunch(variables, idle_after)
        try:
            yield
            self.stop()
        finally:
            self._untraced = None

    def take_blocks(self) -> list[int]:
        """Those whose breakpoints were hit since the last call."""
        blocks, self._blocks = self._blocks, []
        return blocks

    def rearm(self, blocks: Iterable[int]) -> None:
        os.ftruncate(self._rearming, os.pwrite(self._rearming, array("I", blocks), 0))
        self._is_rearming = True
        while self._is_rearming:  # a signal that comes just before the supervisor blocks is handled only with the next
            self._supervisor.send_signal(signal.SIGUSR1)
            self._listen(0.05)

    def exit_status(self, wait: float = 0) -> ExitStatus | None:
        deadline = time.monotonic() + wait
        while (
            not self._exit_status
            and self._listen(max(0.0, deadline - time.monotonic()))
            and time.monotonic() < deadline
        ):
            pass
        return self._exit_status

    def silent(self) -> bool:
        """Idle, and not merely pausing: a lone thread in sleep() will answer when it wakes."""
        return self.idle() and (self._exit_status is not None or not self._states.is_pausing())

    def idle(self) -> bool:
        """True when every thread sleeps, or the target is dead: no reply is being worked on."""
        if self._untraced:
            return self._has_slept_for(self._untraced.idle_after)
        if (state := self._states.state()) != SLEEPING:
            return state != RUNNING and self.exit_status() is not None
        is_ending = self.traced and self._running and not self._states.tasks  # the supervisor has yet to say how
        return not (self._listen(0) or is_ending) or self._exit_status is not None

    def settle(self, timeout: float) -> bool:
        started = now = time.monotonic()
        os.sched_yield()
        while not self.idle():
            if self._exit_status:
                break
            if now - started > timeout:
                return False
            if now - started >= _SPIN:
                self._listen(_SPIN)
            elif has_one_core():
                time.sleep(_SHORT_SLEEP)
            else:
                os.sched_yield()
            now = time.monotonic()
        return True

    def read_output(self) -> bytes:
        size = os.lseek(self._output, 0, os.SEEK_END)
        if size == self._read_up_to:
            return b""
        start = max(size - _OUTPUT_KEPT, self._read_up_to if self._read_up_to < size else 0)
        data, self._read_up_to = os.pread(self._output, size - start, start), size
        if size > _OUTPUT_KEPT:
            self._forget_output()
        return data

    def usage(self) -> Usage:
        self._listen(0)
        return self._meter.read(self._states.tasks)

    def total_usage(self) -> Usage:
        """Since it was started."""
        return self._meter.total

    def busy_site(self) -> str:
        self._held = self._states.busiest()
        return site_of(self._held).place if self._held and debugger.suspend(self._held) else ""

    def stack(self) -> Stack:
        """Of several threads that all wait, nothing says which one is to blame."""
        lone = self.tasks[0] if len(self._states.tasks) == 1 and not self._exit_status else None
        task = self._held or lone
        return debugger.backtrace(task, not self._exit_status, self._passed_on) if task else ()

    def _ask_to_exit(self) -> None:
        """Children come first, since a parent's end may kill them. See `forced_exit` for the second signal."""
        self._listen(0)
        leaders = [process for process in self._states.processes() if process == self._leader]
        for processes in ([process for process in self._states.processes() if process not in leaders], leaders):
            for number in (signal.SIGTERM, signal.SIGRTMAX):
                for process in self._states.tasks & processes:
                    with suppress(OSError):
                        os.kill(process, number)
                deadline = time.monotonic() + _GRACE
                while self._states.tasks & processes and time.monotonic() < deadline:
                    self._listen(0.05)

    def _on_gone(self, task: int, code: int | None) -> None:
        """`code` is given for a process that has ended by itself."""
        self._states.remove(task)
        if code is not None and self._port_owners and self._port_owners.is_death(task, code, self._states.processes()):
            self._exit_status = self._exit_status or ExitStatus(code)

    def _has_slept_for(self, seconds: float) -> bool:
        """The supervisor cannot tell us of the tasks, so they are looked up each time."""
        for pause in (seconds, 0):
            if any(status_of(task, "State") not in "SZ" for task in descendants(self.supervisor)):
                self._listen(_PATIENT_SPIN)
                return False
            time.sleep(pause)
        return True

    def _forget_output(self) -> None:
        os.ftruncate(self._output, 0)
        self._read_up_to = 0

    def _listen(self, timeout: float) -> bool:
        if not self._poller.poll(timeout * 1000):
            return False
        data = os.read(self.events, 1 << 16)
        if not data:
            self._running = False
            raise JobError("the process that watches the target was killed; run the job again")
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            self._handle(*json.loads(line))
        if problem := self._sandbox_problem:
            self._sandbox_problem = ""
            raise JobError(
                f"--sandbox cannot make its scratch layer here ({problem}). {namespace_remedy()}. It also needs "
                "Linux 5.12 and overlayfs; otherwise use --isolate on data that you can lose"
            )
        if problem := self._unstartable:
            self._unstartable = ""
            remedy = "check the target's command"
            if "/" in self._program and not self._program.startswith("/"):
                remedy += f", which runs in {Path.cwd()}"
            if " " in self._program or "=" in self._program:
                remedy += " (it runs without a shell: give each word by itself, and variables with env)"
            raise JobError(f"cannot run '{self._program}': {problem}; {remedy}")
        return True

    def _handle(self, event: str, *details: Any) -> None:
        match event:
            case "task":
                self._leader = self._leader or details[0]
                self.is_concurrent = self.is_concurrent or bool(self._states.tasks)
                self._states.add(details[0])
            case "gone" if details[0] in self._states.tasks:
                self._on_gone(*details)
            case "usage":
                self._meter.ended(*details)
            case "block":
                block, path, offset = details
                self._blocks.append(block)
                self.reached_code.add((path, offset))
            case "started":
                self._is_starting = False
            case "rearmed":
                self._is_rearming = False
            case "handshake":
                map_size, words = details
                self.handshake = ForkServerHandshake(map_size, list(map(bytes.fromhex, words)))
            case "held" if not self._held:
                self._held, self._passed_on = details
            case "death":
                self._exit_status = self._exit_status or ExitStatus(*details)
            case "untraced" if self.traced:
                self.traced = False
                self._note(
                    "ptrace is not allowed here, so crashes in forked children go unseen, "
                    "and crashes are told apart less well"
                )
            case "unsandboxed":
                self._sandbox_problem = details[0]
            case "unstartable":
                self._unstartable = details[0]
            case "ended":
                self._running = False
                self._states.clear()
