"""Measures the memory and processor time of the target's processes, the short-lived ones too."""

from collections.abc import Iterable

from fuzzproto.process.procfs import cpu_time, status_of
from fuzzproto.process.target import Usage


class UsageMeter:
    def __init__(self) -> None:
        self._last: dict[int, Usage] = {}  # each process's peak and total, as last seen
        self._since = self.total = Usage()

    def ended(self, process: int, peak: int, cpu: float) -> None:
        self._note(process, peak, cpu)
        del self._last[process]

    def read(self, tasks: Iterable[int]) -> Usage:
        for task in tasks:
            if (cpu := cpu_time(task)) is not None and (peak := status_of(task, "VmHWM")):
                self._note(task, int(peak) << 10, cpu)
        used, self._since = self._since, Usage()
        self.total = self.total.plus(used)
        return used

    def _note(self, process: int, peak: int, cpu: float) -> None:
        # A new process starts with the memory of the one that forked it.
        before = self._last.get(process) or Usage(max((last.memory for last in self._last.values()), default=0))
        self._last[process] = Usage(peak, cpu)
        self._since = Usage(max(self._since.memory, peak - before.memory), self._since.cpu + max(0, cpu - before.cpu))


def resident_memory(tasks: Iterable[int]) -> int:
    """In bytes, of the processes that these tasks belong to."""
    by_process = {status_of(task, "Tgid"): status_of(task, "VmRSS") for task in tasks}
    return sum(int(size) << 10 for size in by_process.values() if size)
