"""A small process that is the target's parent and tracer, and kills all of it when fuzzproto is gone.

It reads one JSON command line for each launch from standard input, and writes events as JSON lines:
task, gone, spent, death, held, unstartable, untraced and, when no process is left, ended. SIGTERM ends the launch.
It imports little, because it may be forked for every restart.
"""

import json
import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

from fuzzproto.target import tracer
from fuzzproto.target.sites import FAULTS, Site, cpu_time, site_of
from fuzzproto.target.spawn import PR_SET_PDEATHSIG, Starter, descendants, prctl

_PR_SET_CHILD_SUBREAPER = 36
_WAIT_FOR_THREADS = 0x40000000  # __WALL


def _tell(*event: object) -> None:
    with suppress(BrokenPipeError):
        os.write(1, json.dumps(event).encode() + b"\n")


class _Keeper:
    def __init__(self, output: int, trace: bool) -> None:
        self._starter, self._trace = Starter(output, os.getppid()), trace
        self._has_traced = False
        self._leader = 0
        self._tasks: dict[int, bool] = {}  # whether each is a process rather than a thread
        self._stopping = self._hold = False

    def launch(self, command: list[str], variables: dict[str, str], hold: bool) -> None:
        """With `hold`, a task is suspended instead of dying of a fault, and is left to a debugger."""
        self._hold, self._stopping = hold, False
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        try:
            if self._has_traced and self._starter.can_spawn and not hold:  # then only the tracer ends it if we die
                self._adopt(self._starter.spawn(command, variables))
            else:
                self._starter.fork(command, variables, self._attach)
        except (OSError, ValueError) as error:
            _tell("unstartable", getattr(error, "strerror", None) or str(error))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        self._watch()
        self._leader = 0
        _tell("ended")

    def _attach(self, leader: int) -> None:
        self._leader, self._has_traced = leader, self._trace and tracer.seize(leader)
        if self._trace and not self._has_traced:
            _tell("untraced")
        self._add(leader)

    def _adopt(self, leader: int) -> None:
        """Also what it has started meanwhile, which may have come back to us as an orphan."""
        self._leader = leader
        tracer.seize(leader)
        self._add(leader)
        for task in descendants(os.getpid()):
            if task not in (leader, os.getpid()) and tracer.seize(task):
                self._add(task)

    def _add(self, task: int) -> None:
        if task not in self._tasks:
            self._tasks[task] = cpu_time(task) is not None
            _tell("task", task)

    def _watch(self) -> None:
        sites: dict[int, Site] = {}  # by signal; a signal counts only once it has killed something
        status_of_leader = 0
        while True:
            try:
                task, status, used = os.wait4(-1, _WAIT_FOR_THREADS)
            except ChildProcessError:
                break
            if os.WIFSTOPPED(status):
                self._on_stop(task, status, sites)
            else:
                code = os.waitstatus_to_exitcode(status)
                if not self._stopping and (-code in FAULTS or (task == self._leader and code)):
                    _tell("death", code, *sites.get(-code, Site())[:2])
                status_of_leader = code if task == self._leader else status_of_leader
                if self._tasks.pop(task, False):
                    _tell("spent", task, used.ru_maxrss << 10, used.ru_utime + used.ru_stime)
                _tell("gone", task)
            if self._stopping:
                self.stop()
        self._tasks.clear()
        if not self._stopping:
            _tell("death", status_of_leader)  # a daemon's first process ends early, so only now is 0 a death

    def _on_stop(self, task: int, status: int, sites: dict[int, Site]) -> None:
        self._add(task)
        if child := tracer.new_task(task, status):
            self._add(child)
        if fault := tracer.fault_signal(status):
            site = site_of(task)
            # A handler that raises a signal again would hide where the fault was.
            passed_on = bool(sites) and site.in_system_call
            sites[fault] = next(iter(sites.values())) if passed_on else site
            if self._hold and tracer.is_fatal(task, fault):
                _tell("held", task, passed_on)
                _tell("death", -fault, *sites[fault][:2])
                tracer.suspend(task)
                return
        tracer.resume(task, status, self._hold)

    def stop(self, *_: object) -> None:
        """Orphans come back to us, so repeating this after each death reaches every descendant."""
        if not self._leader:
            return
        self._stopping = True
        for task in {*self._tasks, *(() if self._tasks else _children())}:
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
    parent, output, trace = map(int, sys.argv[1:])
    os.set_inheritable(output, False)
    keeper = _Keeper(output, bool(trace))
    signal.signal(signal.SIGTERM, keeper.stop)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    prctl(PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    for line in sys.stdin:
        if os.getppid() == parent:
            keeper.launch(*json.loads(line))


if __name__ == "__main__":
    main()
