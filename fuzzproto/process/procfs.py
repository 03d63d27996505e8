"""What /proc tells about a process or thread without a debugger: where it has stopped, and its status."""

import os
import re
import signal
import time
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fuzzproto.process.runtimes import is_runtime
from fuzzproto.process.symbols import symbols_of

_FAULT_NAMES = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSYS", "SIGTRAP")
FAULTS: tuple[int, ...] = tuple(getattr(signal, name) for name in _FAULT_NAMES if hasattr(signal, name))
INVALID = "an invalid address"
SYSTEM_LIBRARY = re.compile(r"(libc|libm|libpthread|libstdc\+\+|libgcc_s|lib[a-z]{1,2}san|libfuzzproto|ld)[-.]|\[vdso")

_STATUS_SIZE = 1 << 14
_STACK_SEARCHED = 1 << 14
_CALLERS = 2
_STATIC_CALLERS = 16


class Code(NamedTuple):
    """An executable mapping of a file."""

    start: int
    end: int
    offset: int
    path: str

    @property
    def module(self) -> str:
        return self.path.rpartition("/")[2]

    def name(self, address: int) -> str:
        return f"{self.module}+{address - self.start + self.offset:#x}" if self.module else "generated code"

    def is_runtime_at(self, address: int) -> bool:
        return is_runtime(symbols_of(self.path).function_at(address - self.start + self.offset), "")


class CodeLocation(NamedTuple):
    place: str = ""
    callers: str = ""
    in_system_call: bool = False  # for a signal, this means that the task raised it itself


def site_of(task: int) -> CodeLocation:
    """Where a task has stopped.

    Many bugs end in memcpy or abort, so in a runtime or a standard library this names the nearest caller outside it.
    """
    try:
        call, *_, pointer, counter = Path(f"/proc/{task}/syscall").read_text().split()
        code, address = code_of(task), int(counter, 16)
        part = holder(code, address)
        if part is None:
            return CodeLocation(INVALID)
        own = [part for part in code if not SYSTEM_LIBRARY.match(part.module)]
        callers = (
            part.name(word)
            for word in _stack(task, int(pointer, 16))
            for part in own
            if part.start <= word < part.end and not part.is_runtime_at(word - 1)  # a call may end its function
        )
        is_own = part in own and not part.is_runtime_at(address)
        place = part.name(address) if is_own else next(callers, part.name(address))
        # With a static C library, a stale address of one of its helpers can pass for the program's.
        is_static = not any(each.module.startswith(("libc.", "libc-", "ld-")) for each in code)
        return CodeLocation(place, " ".join(islice(callers, _STATIC_CALLERS if is_static else _CALLERS)), call != "-1")
    except (OSError, ValueError):
        return CodeLocation()


def holder(code: list[Code], address: int) -> Code | None:
    """The mapping that contains an address."""
    return next((part for part in code if part.start <= address < part.end), None)


def code_of(task: int) -> list[Code]:
    code = []
    for line in Path(f"/proc/{task}/maps").read_text(errors="replace").splitlines():
        span, access, offset, _, _, *path = line.split(maxsplit=5)
        if "x" in access:
            start, end = (int(bound, 16) for bound in span.split("-"))
            code.append(Code(start, end, int(offset, 16), "".join(path)))
    return code


def start_of(task: int, path: str) -> int | None:
    """Where the start of a file is mapped."""
    for line in Path(f"/proc/{task}/maps").read_text(errors="replace").splitlines():
        span, _, _, _, _, *mapped = line.split(maxsplit=5)
        if mapped == [path]:
            return int(span.partition("-")[0], 16)
    return None


def status_of(task: int, key: str) -> str:
    """The first word of a line in the task's status file; empty once the task is gone."""
    try:
        descriptor = os.open(f"/proc/{task}/status", os.O_RDONLY)  # pathlib would double the cost, for each batch
        try:
            status = os.read(descriptor, _STATUS_SIZE)
        finally:
            os.close(descriptor)
    except OSError:
        return ""
    _, _, rest = status.partition(f"\n{key}:".encode())
    return rest.split(maxsplit=1)[0].decode() if rest else ""


def is_in_signal_set(key: str, task: int, number: int) -> bool:
    """`key` is SigCgt for the signals that it handles, or SigIgn for those that it ignores."""
    return bool(int(status_of(task, key) or "0", 16) >> number - 1 & 1)


def cpu_time(task: int) -> float | None:
    """In seconds, for all the threads of a process. None for a mere thread, and once the process is gone."""
    try:
        return time.clock_gettime(~task << 3 | 2)  # how clock_getcpuclockid names a process's clock
    except OSError:
        return None


def descriptor_limit(process: int) -> int:
    import resource

    soft_limit, _ = resource.prlimit(process, resource.RLIMIT_NOFILE)
    return soft_limit


def cpu_ticks(task: int) -> int:
    """Of one thread; 0 once it is gone."""
    try:
        fields = Path(f"/proc/{task}/task/{task}/stat").read_bytes().rpartition(b")")[2].split()
        return int(fields[11]) + int(fields[12])
    except (OSError, IndexError):
        return 0


def descendants(process: int) -> Iterator[int]:
    """Every thread of every one. Each comes before its own are listed, so a tracer misses none."""
    with suppress(OSError):
        for thread in list(Path(f"/proc/{process}/task").iterdir()):
            yield int(thread.name)
            for child in (thread / "children").read_bytes().split():
                yield from descendants(int(child))


def _stack(task: int, pointer: int) -> "array[int]":
    words = array("L")
    try:
        with Path(f"/proc/{task}/mem").open("rb", buffering=0) as memory:
            data = os.pread(memory.fileno(), _STACK_SEARCHED, pointer)
    except (OSError, OverflowError):
        return words  # the stack has run out, or its pointer is garbage
    words.frombytes(data[: len(data) - len(data) % words.itemsize])
    return words
