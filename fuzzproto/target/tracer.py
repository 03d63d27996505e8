"""The only user of ptrace. It follows forks and threads, and hands a stopped task over to a debugger."""

import ctypes
import os
import signal

from fuzzproto.target.sites import FAULTS, status_of

_CONT, _DETACH, _GETEVENTMSG, _SEIZE, _LISTEN = 7, 17, 0x4201, 0x4206, 0x4208
_GETSIGMASK, _SETSIGMASK, _PEEKUSER, _POKEUSER = 0x420A, 0x420B, 3, 6
_FOLLOW_FORK_VFORK_CLONE, _FOLLOW_EXEC, _EXITKILL = 0b1110, 1 << 4, 1 << 20
_NEW_TASK_EVENTS, _EXEC_EVENT, _STOP_EVENT = (1, 2, 3), 4, 128
_RIP = 16 * 8  # among the registers of x86-64

_ptrace = ctypes.CDLL(None).ptrace
_ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_ptrace.restype = ctypes.c_long


def seize(process: int, stop_at_exec: bool = False) -> bool:
    options = _FOLLOW_FORK_VFORK_CLONE | _EXITKILL | _FOLLOW_EXEC * stop_at_exec
    return bool(_ptrace(_SEIZE, process, None, options) == 0)


def is_exec(status: int) -> bool:
    return status >> 16 == _EXEC_EVENT


def counter(task: int) -> int:
    """The address of a stopped task's next instruction."""
    return int(_ptrace(_PEEKUSER, task, _RIP, None))


def set_counter(task: int, address: int) -> None:
    _ptrace(_POKEUSER, task, _RIP, address)


def go_on(task: int) -> None:
    """As if the signal that stopped it had never come."""
    _ptrace(_CONT, task, None, None)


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


def is_fatal(task: int, number: int) -> bool:
    return not (_is_in("SigCgt", task, number) or _is_in("SigIgn", task, number))


def suspend(task: int) -> None:
    """Stops the task's process instead of delivering the signal."""
    _ptrace(_CONT, task, None, signal.SIGSTOP)


def resume(task: int, status: int, hand_over: bool) -> None:
    """Lets the task do what it would have done untraced. With `hand_over`, a suspended one is let go, still stopped."""
    event, number = status >> 16, os.WSTOPSIG(status)
    if not event and number == signal.SIGPIPE:
        _block_if_ignored(task, number)
    if event == _STOP_EVENT and number != signal.SIGTRAP:
        _ptrace(_DETACH if hand_over else _LISTEN, task, None, None)
    else:
        _ptrace(_CONT, task, None, 0 if event else number)


def _block_if_ignored(task: int, number: int) -> None:
    """A traced task stops even for a signal that it ignores, and one SIGPIPE for each write can look like a hang."""
    mask = ctypes.c_uint64()
    if _is_in("SigIgn", task, number) and _ptrace(_GETSIGMASK, task, 8, ctypes.addressof(mask)) == 0:
        mask.value |= 1 << number - 1
        _ptrace(_SETSIGMASK, task, 8, ctypes.addressof(mask))


def _is_in(signals: str, task: int, number: int) -> bool:
    return bool(int(status_of(task, signals) or "0", 16) >> number - 1 & 1)
