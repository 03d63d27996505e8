"""Counts what a process can run out of: descriptors, threads and memory mappings."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fuzzproto.process.procfs import cpu_time, descriptor_limit

_SELECT_LIMIT = 1024  # a server that uses select() fails here, whatever its own limit
_USUAL_MOST_MAPPINGS = 65530
_MOST_TASKS = 2000  # the kernel's limit is shared with the whole machine, so this is ours
_MOST_PROCESSES = 8  # that are looked at, the oldest first


class Holding(NamedTuple):
    name: str
    held: int
    limit: int


def holdings(tasks: Sequence[int]) -> list[Holding]:
    """For each sort, that of the process which is nearest to its limit."""
    fullest = {"threads and processes": Holding("threads and processes", len(tasks), _MOST_TASKS)}
    processes = [task for task in tasks[:_MOST_TASKS] if cpu_time(task) is not None][:_MOST_PROCESSES]
    for process in processes:
        with suppress(OSError):
            for each in _of_process(process):
                other = fullest.setdefault(each.name, each)
                if each.held / each.limit > other.held / other.limit:
                    fullest[each.name] = each
    return list(fullest.values())


def _of_process(process: int) -> Iterator[Holding]:
    soft_limit = descriptor_limit(process)
    descriptors = len(os.listdir(f"/proc/{process}/fd"))  # noqa: PTH208  # only the number matters
    yield Holding(
        "descriptors", descriptors, min(soft_limit, _SELECT_LIMIT) if descriptors < _SELECT_LIMIT else soft_limit
    )
    yield Holding("memory mappings", Path(f"/proc/{process}/maps").read_bytes().count(b"\n"), _USUAL_MOST_MAPPINGS)
