"""The only user of ptrace. It follows forks and threads, and says where a fatal signal struck."""

import ctypes
import os
import re
import signal
from array import array
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FAULTS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSYS, signal.SIGTRAP)

_CONT, _GETEVENTMSG, _SEIZE, _LISTEN = 7, 0x4201, 0x4206, 0x4208
_GETSIGMASK, _SETSIGMASK = 0x420A, 0x420B
_FOLLOW_FORK_VFORK_CLONE, _EXITKILL = 0b1110, 1 << 20
_NEW_TASK_EVENTS, _STOP_EVENT = (1, 2, 3), 128
_STACK_SEARCHED = 1 << 14
_SYSTEM_LIBRARY = re.compile(r"(libc|libm|libpthread|libstdc\+\+|libgcc_s|lib[a-z]{1,2}san|ld)[-.]|\[vdso")

_ptrace = ctypes.CDLL(None).ptrace
_ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_ptrace.restype = ctypes.c_long


class _Code(NamedTuple):
    start: int
    end: int
    offset: int
    module: str


def seize(process: int) -> bool:
    return bool(_ptrace(_SEIZE, process, None, _FOLLOW_FORK_VFORK_CLONE | _EXITKILL) == 0)


def new_task(task: int, status: int) -> int | None:
    """The process or thread that this stop announces, unless it has already come and gone."""
    if status >> 16 not in _NEW_TASK_EVENTS:
        return None
    child = ctypes.c_ulong()
    _ptrace(_GETEVENTMSG, task, None, ctypes.addressof(child))
    try:
        os.waitid(os.P_PID, child.value, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
    except OSError:
        return None
    return child.value


def fault_signal(status: int) -> int | None:
    return os.WSTOPSIG(status) if not status >> 16 and os.WSTOPSIG(status) in FAULTS else None


def resume(task: int, status: int) -> None:
    """Lets the task do what it would have done untraced."""
    event, number = status >> 16, os.WSTOPSIG(status)
    if not event and number == signal.SIGPIPE:
        _block_if_ignored(task, number)
    if event == _STOP_EVENT and number != signal.SIGTRAP:
        _ptrace(_LISTEN, task, None, None)
    else:
        _ptrace(_CONT, task, None, 0 if event else number)


def _block_if_ignored(task: int, number: int) -> None:
    """A traced task stops even for a signal that it ignores, and one SIGPIPE for each write can look like a hang."""
    bit, mask = 1 << number - 1, ctypes.c_uint64()
    with suppress(OSError):
        ignored = re.search(rb"^SigIgn:\s*(\w+)", Path(f"/proc/{task}/status").read_bytes(), re.MULTILINE)
        if ignored and int(ignored[1], 16) & bit and _ptrace(_GETSIGMASK, task, 8, ctypes.addressof(mask)) == 0:
            mask.value |= bit
            _ptrace(_SETSIGMASK, task, 8, ctypes.addressof(mask))


def fault_site(task: int) -> tuple[str, bool]:
    """Names the faulting instruction as module+offset, and says whether the task raised the signal itself.

    Many bugs end in memcpy or abort, so inside a system library it names the nearest caller outside one.
    """
    try:
        call, *_, stack, counter = Path(f"/proc/{task}/syscall").read_text().split()
        code = _code_of(task)
        place = next((part for part in code if part.start <= int(counter, 16) < part.end), None)
        if place is None:
            return "an invalid address", False
        address = int(counter, 16)
        if _SYSTEM_LIBRARY.match(place.module):
            own = [part for part in code if not _SYSTEM_LIBRARY.match(part.module)]
            callers = (
                (word, part) for word in _stack(task, int(stack, 16)) for part in own if part.start <= word < part.end
            )
            address, place = next(callers, (address, place))
        return (
            f"{place.module}+{address - place.start + place.offset:#x}" if place.module else "generated code",
            call != "-1",
        )
    except (OSError, ValueError):
        return "", False


def _code_of(task: int) -> list[_Code]:
    code = []
    for line in Path(f"/proc/{task}/maps").read_text(errors="replace").splitlines():
        span, access, offset, _, _, *path = line.split(maxsplit=5)
        if "x" in access:
            start, end = (int(bound, 16) for bound in span.split("-"))
            code.append(_Code(start, end, int(offset, 16), path[0].rpartition("/")[2] if path else ""))
    return code


def _stack(task: int, pointer: int) -> "array[int]":
    words = array("L")
    try:
        with Path(f"/proc/{task}/mem").open("rb", buffering=0) as memory:
            data = os.pread(memory.fileno(), _STACK_SEARCHED, pointer)
    except (OSError, OverflowError):
        return words  # the stack has run out, or its pointer is garbage
    words.frombytes(data[: len(data) - len(data) % words.itemsize])
    return words
