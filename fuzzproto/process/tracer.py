"""The only user of ptrace. It follows forks and threads, hands a stopped task over to a debugger, and steps one."""

import ctypes
import os
import signal

from fuzzproto.process.procfs import FAULTS, is_in_signal_set

_CONT, _DETACH, _GETEVENTMSG, _SEIZE, _LISTEN = 7, 17, 0x4201, 0x4206, 0x4208
_GETSIGINFO, _SENT_BY_RAISE = 0x4202, -6
_GETSIGMASK, _SETSIGMASK, _PEEKUSER, _POKEUSER = 0x420A, 0x420B, 3, 6
_SINGLESTEP, _GETREGS, _SETREGS, _SYSCALL, _GETREGSET, _SETREGSET, _INTERRUPT = 9, 12, 13, 24, 0x4204, 0x4205, 0x4207
_MARK_CALLS, _CALL_STOP = 1, signal.SIGTRAP | 0x80
_EXTENDED_STATE, _LARGEST_STATE = 0x202, 1 << 14
_FOLLOW_FORK_VFORK_CLONE, _FOLLOW_EXEC, _EXITKILL = 0b1110, 1 << 4, 1 << 20
_NEW_TASK_EVENTS, _EXEC_EVENT, _STOP_EVENT = (1, 2, 3), 4, 128
_RIP = 16 * 8  # among the registers of x86-64

_ptrace = ctypes.CDLL(None).ptrace
_ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_ptrace.restype = ctypes.c_long


class Registers(ctypes.Structure):
    """Those of x86-64. `orig_rax` is the system call that the task is in, or -1."""

    _NAMES = "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss fs_base gs_base"
    _fields_ = [
        (name, ctypes.c_int64 if name == "orig_rax" else ctypes.c_uint64) for name in f"{_NAMES} ds es fs gs".split()
    ]


def seize(process: int, stop_at_exec: bool = False) -> bool:
    options = _FOLLOW_FORK_VFORK_CLONE | _EXITKILL | (_FOLLOW_EXEC if stop_at_exec else 0)
    return bool(_ptrace(_SEIZE, process, None, options) == 0)


def seize_for_calls(task: int) -> bool:
    """Seizes and stops a task, to follow its system calls."""
    options = _FOLLOW_FORK_VFORK_CLONE | _EXITKILL | _MARK_CALLS
    return bool(_ptrace(_SEIZE, task, None, options) == 0 and _ptrace(_INTERRUPT, task, None, None) == 0)


def is_call(status: int) -> bool:
    return os.WIFSTOPPED(status) and os.WSTOPSIG(status) == _CALL_STOP


def is_interruption(status: int) -> bool:
    return status >> 16 == _STOP_EVENT


def pending_signal(status: int) -> int:
    return 0 if status >> 16 or is_call(status) else os.WSTOPSIG(status)


def is_exec(status: int) -> bool:
    return status >> 16 == _EXEC_EVENT


def program_counter(task: int) -> int:
    """The address of a stopped task's next instruction."""
    return int(_ptrace(_PEEKUSER, task, _RIP, None))


def set_program_counter(task: int, address: int) -> None:
    _ptrace(_POKEUSER, task, _RIP, address)


def registers(task: int) -> Registers:
    values = Registers()
    _ptrace(_GETREGS, task, None, ctypes.addressof(values))
    return values


def set_registers(task: int, values: Registers) -> None:
    _ptrace(_SETREGS, task, None, ctypes.addressof(values))


def extended_state(task: int) -> bytearray:
    """As xsave writes it. Empty once the task is gone."""
    state = bytearray(_LARGEST_STATE)
    return state[: _transfer(_GETREGSET, task, state)]


def set_extended_state(task: int, state: bytearray) -> None:
    _transfer(_SETREGSET, task, state)


def _transfer(request: int, task: int, state: bytearray) -> int:
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(ctypes.c_char.from_buffer(state)), len(state))
    return 0 if _ptrace(request, task, _EXTENDED_STATE, ctypes.addressof(vector)) else int(vector[1])


def go_on(task: int, number: int = 0) -> None:
    """Continues the task, and delivers this signal instead of the one that stopped it."""
    _ptrace(_CONT, task, None, number)


def to_next_call(task: int, number: int = 0) -> None:
    _ptrace(_SYSCALL, task, None, number)


def step(task: int) -> None:
    _ptrace(_SINGLESTEP, task, None, None)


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


def stops_itself(task: int, status: int) -> bool:
    """Whether it is about to get a SIGSTOP from raise()."""
    if pending_signal(status) != signal.SIGSTOP:
        return False
    details = (ctypes.c_int * 32)()  # a siginfo_t, whose third member is the code
    return bool(_ptrace(_GETSIGINFO, task, None, ctypes.addressof(details)) == 0 and details[2] == _SENT_BY_RAISE)


def is_fatal(task: int, number: int) -> bool:
    return not (is_in_signal_set("SigCgt", task, number) or is_in_signal_set("SigIgn", task, number))


def suspend(task: int) -> None:
    """Stops the task's process instead of delivering the signal."""
    _ptrace(_CONT, task, None, signal.SIGSTOP)


def resume(task: int, status: int, hand_over: bool) -> None:
    """Lets the task do what it would have done untraced. With `hand_over`, a suspended one is let go, still stopped."""
    event, number = status >> 16, os.WSTOPSIG(status)
    if not event and number == signal.SIGPIPE and is_in_signal_set("SigIgn", task, number):
        _block(task, number)
        _ptrace(_CONT, task, None, 0)  # passed on, it would stay pending, and cut short each wait that unblocks it
    elif event == _STOP_EVENT and number != signal.SIGTRAP:
        _ptrace(_DETACH if hand_over else _LISTEN, task, None, None)
    else:
        _ptrace(_CONT, task, None, 0 if event else number)


def _block(task: int, number: int) -> None:
    """A traced task stops even for a signal that it ignores, and one SIGPIPE for each write can look like a hang."""
    mask = ctypes.c_uint64()
    if _ptrace(_GETSIGMASK, task, 8, ctypes.addressof(mask)) == 0:
        mask.value |= 1 << number - 1
        _ptrace(_SETSIGMASK, task, 8, ctypes.addressof(mask))
