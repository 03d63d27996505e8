"""A small process that is the target's parent and tracer, and kills all of it when fuzzproto is gone.

It reads one JSON command line for each launch from standard input, and writes events as JSON lines:
task, started, gone, usage, death, held, unstartable, unsandboxed, untraced, handshake, block, rearmed and, at last,
ended.
SIGTERM ends the launch. SIGUSR1 sets the breakpoints again whose numbers are in the file that it was given for that.
It imports little, because it may be forked for every restart.
"""

import json
import os
import resource
import signal
import socket
import sys
from array import array
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fuzzproto.process import tracer
from fuzzproto.process.probes.forkserver import ForkServer
from fuzzproto.process.probes.signatures import is_persistent
from fuzzproto.process.procfs import FAULTS, CodeLocation, cpu_time, descendants, site_of
from fuzzproto.process.spawn import PR_SET_PDEATHSIG, Starter, prctl

if TYPE_CHECKING:
    from fuzzproto.process.sandbox.scratch import ScratchLayer

_PR_SET_CHILD_SUBREAPER = 36
_WAIT_FOR_THREADS = 0x40000000  # __WALL


def _tell(*event: object) -> None:
    with suppress(BrokenPipeError):
        os.write(1, json.dumps(event).encode() + b"\n")


def _tell_death(code: int, location: CodeLocation) -> None:
    _tell("death", code, location.place, location.callers)


class _Supervisor:
    def __init__(
        self,
        kept: list[str] | None,
        output: int,
        rearming: int,
        descriptors: int,
        trace: bool,
        forks: bool,
        blocks: bool,
        stops_gently: bool,
    ) -> None:
        """With `kept` paths, even none, each launch gets a sandbox."""
        self._kept = kept
        self._scratch: ScratchLayer | None = None
        self._starter, self._rearming, self._trace = Starter(output, os.getppid()), rearming, trace
        self._descriptors = socket.socket(fileno=descriptors)
        self._has_traced, self._stops_gently = False, stops_gently
        self._leader = 0
        self._tasks: dict[int, bool] = {}  # whether each is a process rather than a thread
        self._stopping = self._hold = self._untraced = self._is_looping = False
        self._forks = forks and trace and self._starter.can_spawn
        self._fork_server: ForkServer | None = None
        self._breakpoints = None
        if blocks:
            from fuzzproto.process.probes.breakpoints import Breakpoints

            self._breakpoints = Breakpoints()

    def launch(self, command: list[str], variables: dict[str, str], hold: bool, untraced: bool, has_io: bool) -> None:
        """With `hold`, a task is suspended instead of dying of a fault, and is left to a debugger.

        With `untraced`, another process is to trace it. With `has_io`, its standard input and output have been passed.
        """
        self._hold, self._untraced = hold, untraced
        self._stopping = self._is_looping = False
        standard_io = self._receive_descriptor() if has_io else None
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        if self._fork_server and (hold or self._fork_server.launch != (command, variables)):
            self._end_fork_server()
        try:
            may_start = self._kept is None or self._renew_sandbox(self._kept)
            if may_start and (hold or has_io or not (self._forks and self._start_by_fork_server(command, variables))):
                self._execute(command, variables, standard_io)
        except (OSError, ValueError) as error:
            _tell("unstartable", getattr(error, "strerror", None) or str(error))
        if standard_io is not None:
            os.close(standard_io)
        _tell("started")
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        self._watch()
        self._leader = 0
        _tell("ended")

    def rearm(self, *_: object) -> None:
        if self._breakpoints:
            self._breakpoints.rearm(array("I", os.pread(self._rearming, os.fstat(self._rearming).st_size, 0)))
        _tell("rearmed")

    def _renew_sandbox(self, kept: list[str]) -> bool:
        """We move into it ourselves, so that the target is started as usual."""
        from fuzzproto.process.sandbox.scratch import ScratchLayer

        try:
            self._scratch = self._scratch or ScratchLayer(kept)
            self._scratch.renew()
        except OSError as error:
            _tell("unsandboxed", f"{error.strerror}{f', at {error.filename}' if error.filename else ''}")
            return False
        return True

    def _receive_descriptor(self) -> int:
        _, (descriptor,), _, _ = socket.recv_fds(self._descriptors, 1, 1)
        os.set_inheritable(descriptor, False)
        return descriptor

    def _execute(self, command: list[str], variables: dict[str, str], standard_io: int | None) -> None:
        passed = () if standard_io is None else ((standard_io, 0), (standard_io, 1))
        if self._untraced:
            self._leader = self._starter.fork(command, variables, self._add, passed)
        elif self._has_traced and self._starter.can_spawn and not (self._hold or self._breakpoints):
            self._adopt(self._starter.spawn(command, variables, passed))  # only the tracer ends this one if we die
        else:
            self._starter.fork(command, variables, self._attach, passed)

    def _start_by_fork_server(self, command: list[str], variables: dict[str, str]) -> bool:
        """A fork server that fails is not used again."""
        with suppress(OSError):
            if not self._fork_server:
                self._fork_server = ForkServer(self._starter, command, variables)
                size, words = self._fork_server.handshake()
                _tell("handshake", size, [word.hex() for word in words])
            if self._adopt(self._fork_server.fork(), or_give_up=True):
                return True
        self._forks = False
        self._end_fork_server()
        return False

    def _end_fork_server(self) -> None:
        if self._fork_server:
            self._fork_server.end()
            self._fork_server = None

    def _attach(self, leader: int) -> None:
        stop_at_exec = bool(self._breakpoints) and not self._hold  # a debugger would trip over breakpoints
        self._leader, self._has_traced = leader, self._trace and tracer.seize(leader, stop_at_exec)
        if self._trace and not self._has_traced:
            _tell("untraced")
        self._add(leader)

    def _adopt(self, leader: int, or_give_up: bool = False) -> bool:
        """Also what it has started meanwhile, which may have come back to us as an orphan."""
        if not tracer.seize(leader) and or_give_up:
            return False
        self._leader = leader
        self._add(leader)
        self._adopt_descendants()
        return True

    def _adopt_descendants(self) -> None:
        known = (self._leader, os.getpid(), self._fork_server and self._fork_server.process)
        for task in descendants(os.getpid()):
            if task not in known and tracer.seize(task):
                self._add(task)

    def _add(self, task: int) -> None:
        if task not in self._tasks:
            self._tasks[task] = cpu_time(task) is not None
            _tell("task", task)

    def _watch(self) -> None:
        locations: dict[int, CodeLocation] = {}  # by signal; a signal counts only once it has killed something
        status_of_leader = 0
        while self._tasks or not self._fork_server:
            try:
                task, status, used = os.wait4(-1, _WAIT_FOR_THREADS)
            except ChildProcessError:
                break
            if os.WIFSTOPPED(status):
                self._on_stop(task, status, locations)
            else:
                code = os.waitstatus_to_exitcode(status)
                if not self._stopping and (-code in FAULTS or (task == self._leader and code)):
                    _tell_death(code, locations.get(-code, CodeLocation()))
                status_of_leader = code if task == self._leader else status_of_leader
                is_process = self._tasks.pop(task, False)
                if is_process:
                    _tell("usage", task, used.ru_maxrss << 10, used.ru_utime + used.ru_stime)
                if self._breakpoints:
                    self._breakpoints.on_exit(task)
                if self._has_traced and not (self._tasks or self._untraced):
                    self._adopt_descendants()  # a daemon may have forked just as we seized it
                _tell("gone", task, code if is_process and not self._stopping else None)
            if self._stopping:
                self.stop()
        self._tasks.clear()
        if self._fork_server:
            try:
                self._fork_server.await_end()
            except OSError:
                self._end_fork_server()
        if not self._stopping:
            # A daemon's first process ends early, so only now is 0 a death.
            _tell("death", status_of_leader, "", "", self._is_looping and not status_of_leader)

    def _on_stop(self, task: int, status: int, locations: dict[int, CodeLocation]) -> None:
        self._add(task)
        if child := tracer.new_task(task, status):
            self._add(child)
        if self._breakpoints and self._is_ours(task, status):
            tracer.go_on(task)
            return
        if tracer.stops_itself(task, status) and (self._is_looping or is_persistent(task)):
            self._is_looping = True
            tracer.go_on(task)
            return
        if self._stops_gently:
            from fuzzproto.process.forced_exit import exit_instead

            if exit_instead(task, tracer.pending_signal(status)):
                return
        if fault := tracer.fault_signal(status):
            location = site_of(task)
            # A handler that raises a signal again would hide where the fault was.
            passed_on = bool(locations) and location.in_system_call
            locations[fault] = next(iter(locations.values())) if passed_on else location
            if self._hold and tracer.is_fatal(task, fault):
                _tell("held", task, passed_on)
                _tell_death(-fault, locations[fault])
                tracer.suspend(task)
                return
        tracer.resume(task, status, self._hold)

    def _is_ours(self, task: int, status: int) -> bool:
        """Whether the stop is one for the breakpoints, which then have dealt with it."""
        assert self._breakpoints
        if tracer.is_exec(status):
            self._breakpoints.on_exec(task)
            return True
        blocks = self._breakpoints.on_trap(task) if tracer.fault_signal(status) == signal.SIGTRAP else None
        for block in blocks or ():
            _tell("block", block, *self._breakpoints.place(block))
        return blocks is not None

    def stop(self, *_: object) -> None:
        """Orphans come back to us, so repeating this after each death reaches every descendant."""
        if not self._leader:
            return
        self._stopping = True
        for task in {*self._tasks, *(() if self._tasks or self._fork_server else _children())}:
            with suppress(OSError):
                os.kill(task, signal.SIGKILL)
        with suppress(OSError):
            os.killpg(self._leader, signal.SIGKILL)


def _children() -> list[int]:
    """Without a tracer, this is the only way to find a process that left the target's group."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    found, own = [], str(os.getpid()).encode()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if stat.read_bytes().rpartition(b")")[2].split()[1] == own:
                found.append(int(stat.parent.name))
    return found


def main() -> None:
    parent, output, rearming, descriptors, *choices = map(int, sys.argv[2:])
    for descriptor in (output, rearming, descriptors):
        os.set_inheritable(descriptor, False)
    supervisor = _Supervisor(json.loads(sys.argv[1]), output, rearming, descriptors, *map(bool, choices))
    signal.signal(signal.SIGTERM, supervisor.stop)
    signal.signal(signal.SIGUSR1, supervisor.rearm)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    prctl(PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    for line in sys.stdin:
        if os.getppid() == parent:
            supervisor.launch(*json.loads(line))


if __name__ == "__main__":
    main()
