"""What the target's processes hold at one moment, and whether a timer could still take it back."""

import os
import re
import sys
from collections.abc import Iterator, Set
from contextlib import suppress
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import NamedTuple

from fuzzproto.process.client import waits_for_ever
from fuzzproto.process.procfs import cpu_time, descendants, descriptor_limit, status_of

_MOST_PROCESSES = 32  # that are looked into
_SANITIZER_RESERVE = 1 << 40  # bytes of address space
_CLOSE_WAIT = "08"
_SLEEPS_OR_READS_A_PIPE = re.compile(r"nanosleep|pipe|fifo|wait_for_partner")
_EXCEPTIONS = 0.1  # the share of the leftovers that may be of a more doubtful sort than the rest


class Resource(StrEnum):
    """The values are shown in findings. Threads and processes hold the other two, so they come first."""

    TASKS = "threads or processes"
    DESCRIPTORS = "descriptors"
    MEMORY = "memory"

    @property
    def and_later(self) -> set["Resource"]:
        in_order = list(Resource)
        return set(in_order[in_order.index(self) :])


class Timeout(IntEnum):
    """What kind of timeout could still end a leftover."""

    NONE = 0  # a file, a zombie, a thread that waits without one
    SHORT = 1  # a socket whose peer has gone, a thread that sleeps
    LONG = 2  # a socket or a thread that waits for the network, perhaps for minutes


class Leftovers(NamedTuple):
    timeout: Timeout
    example: str = ""


class Footprint(NamedTuple):
    tasks: Set[int] = frozenset()
    descriptors: Set[tuple[int, str]] = frozenset()  # each with its process
    memory: int = 0  # bytes that belong to no file
    defers_freeing: bool = False  # as a sanitizer does
    spare_descriptors: int = sys.maxsize  # before a process reaches its limit

    def amount(self, resource: Resource) -> int:
        if resource is Resource.MEMORY:
            return self.memory
        return len(self.tasks if resource is Resource.TASKS else self.descriptors)


def footprint_of(supervisor: int) -> Footprint:
    tasks = [task for task in descendants(supervisor) if task != supervisor]
    descriptors, memory, reserved, spare = set[tuple[int, str]](), 0, 0, sys.maxsize
    for process in [task for task in tasks if cpu_time(task) is not None][:_MOST_PROCESSES]:
        with suppress(OSError, ValueError):
            names = os.listdir(f"/proc/{process}/fd")  # noqa: PTH208
            descriptors.update((process, name) for name in names)
            size, resident, shared = map(int, Path(f"/proc/{process}/statm").read_bytes().split()[:3])
            memory, reserved = memory + resident - shared, max(reserved, size)
            spare = min(spare, descriptor_limit(process) - len(names))
    page = os.sysconf("SC_PAGE_SIZE")
    return Footprint(frozenset(tasks), descriptors, memory * page, reserved * page > _SANITIZER_RESERVE, spare)


def leftovers_of(resource: Resource, before: Footprint, now: Footprint) -> Leftovers:
    if resource is Resource.MEMORY:
        return Leftovers(Timeout.NONE)
    is_tasks = resource is Resource.TASKS
    each = sorted(
        map(_task, now.tasks - before.tasks) if is_tasks else _descriptors(now.descriptors - before.descriptors)
    )
    return each[int((1 - _EXCEPTIONS) * (len(each) - 1))] if each else Leftovers(Timeout.LONG)


def _task(task: int) -> Leftovers:
    if status_of(task, "State") == "Z":
        return Leftovers(Timeout.NONE, "a zombie")
    if waits_for_ever(task):
        return Leftovers(Timeout.NONE, "a thread that waits with no timeout")
    with suppress(OSError):
        if _SLEEPS_OR_READS_A_PIPE.search(Path(f"/proc/{task}/wchan").read_text()):
            return Leftovers(Timeout.SHORT, "a thread that sleeps or waits for a pipe")
    return Leftovers(Timeout.LONG)


def _descriptors(descriptors: Set[tuple[int, str]]) -> Iterator[Leftovers]:
    live = _live_sockets(min(descriptors)[0]) if descriptors else set()
    for process, name in descriptors:
        with suppress(OSError):
            target = os.readlink(f"/proc/{process}/fd/{name}")  # noqa: PTH115
            if not target.startswith("socket:"):
                yield Leftovers(Timeout.NONE, re.sub(r":\[\d+\]", "", target))
            else:
                yield Leftovers(Timeout.LONG if target in live else Timeout.SHORT, "a socket with no peer")


def _live_sockets(process: int) -> set[str]:
    """Those that can still receive something from the network."""
    live = set()
    for table in ("tcp", "tcp6", "udp", "udp6"):
        with suppress(OSError):
            rows = map(str.split, Path(f"/proc/{process}/net/{table}").read_text().splitlines()[1:])
            live |= {f"socket:[{row[9]}]" for row in rows if row[3] != _CLOSE_WAIT}
    return live
