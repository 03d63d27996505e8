"""Makes a traced process call exit(), which is where the runtimes of gcov and llvm-cov write their counters."""

import platform
import signal
import struct
from contextlib import suppress
from functools import cache
from pathlib import Path

from elftools.common.exceptions import ELFError

from fuzzproto.process import tracer
from fuzzproto.process.probes.binary import Binary
from fuzzproto.process.procfs import code_of, is_in_signal_set

_RED_ZONE = 128  # bytes below the stack pointer, which the interrupted function may be using


def exit_instead(task: int, number: int) -> bool:
    """For a task that is about to get this signal. Returns whether it now runs exit(0) instead.

    That happens for a SIGTERM without a handler, and for the signal that follows if the handler does not end it.
    """
    is_unhandled = number == signal.SIGTERM and not is_in_signal_set("SigCgt", task, number)
    if platform.machine() != "x86_64" or not (is_unhandled or number == signal.SIGRTMAX):
        return False
    if (address := _address_of_exit(task)) is None:
        return False
    registers = tracer.registers(task)
    registers.rip, registers.rdi, registers.orig_rax = address, 0, -1  # so that no system call is restarted
    registers.rsp = ((registers.rsp - _RED_ZONE) & ~15) - 8  # aligned as after a call
    tracer.set_registers(task, registers)
    tracer.go_on(task)
    return True


def _address_of_exit(task: int) -> int | None:
    """In the C library, or else in a program that was linked statically."""
    with suppress(OSError):
        mapped, program = code_of(task), str(Path(f"/proc/{task}/exe").readlink())
        libraries = [code for code in mapped if code.module.startswith(("libc.", "libc-", "ld-musl"))]
        for code in libraries or [code for code in mapped if code.path == program]:
            offset = _offset_of_exit(code.path)
            if offset is not None and 0 <= offset - code.offset < code.end - code.start:
                return code.start + offset - code.offset
    return None


@cache
def _offset_of_exit(path: str) -> int | None:
    with suppress(OSError, ELFError, struct.error):
        binary = Binary(Path(path))
        if address := binary.address_of("exit"):
            return binary.offset(address)
    return None
