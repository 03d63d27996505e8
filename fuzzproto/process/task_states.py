"""Whether the target's threads run or sleep. It is asked many times for each case, so their /proc files stay open."""

import os
import time
from collections.abc import KeysView
from contextlib import suppress

from fuzzproto.process.procfs import cpu_ticks, cpu_time, status_of

RUNNING, SLEEPING, _GONE = b"RSX"
_WATCH = 0.05  # seconds for which threads are compared, to see which one spins


class TaskStates:
    def __init__(self) -> None:
        self._stats: dict[int, int] = {}  # each task's open stat file
        self._waiting_in: int | None = None  # the first task's open wchan file
        self.tasks: KeysView[int] = self._stats.keys()

    def add(self, task: int) -> None:
        with suppress(OSError):
            self._stats[task] = os.open(f"/proc/{task}/task/{task}/stat", os.O_RDONLY)
            if self._waiting_in is None:
                self._waiting_in = os.open(f"/proc/{task}/wchan", os.O_RDONLY)

    def remove(self, task: int) -> None:
        os.close(self._stats.pop(task))

    def clear(self) -> None:
        if self._waiting_in is not None:
            os.close(self._waiting_in)
            self._waiting_in = None
        for task in list(self._stats):
            self.remove(task)

    def processes(self) -> list[int]:
        return [task for task in self._stats if cpu_time(task) is not None]

    def state(self) -> int:
        """The kernel's letter for the first task that does not sleep, or else `SLEEPING`."""
        for stat in self._stats.values():
            try:
                line = os.pread(stat, 64, 0)
            except OSError:
                return _GONE
            if (state := line[line.rfind(b")") + 2]) != SLEEPING:
                return state
        return SLEEPING

    def is_pausing(self) -> bool:
        """Whether there is only one thread, and it is in sleep()."""
        if len(self._stats) > 1 or self._waiting_in is None:
            return False
        try:
            return b"nanosleep" in os.pread(self._waiting_in, 64, 0)
        except OSError:
            return False

    def busiest(self) -> int | None:
        """A thread that only wakes for a timer is often runnable too, so processor time decides."""
        before = {task: cpu_ticks(task) for task in self._stats}
        if len(before) > 1:
            time.sleep(_WATCH)
        after = {task: cpu_ticks(task) for task in before}
        busy = [task for task in before if after[task] > before[task] or status_of(task, "State") == "R"]
        return max(busy, key=lambda task: (after[task] - before[task], after[task]), default=None)
