"""One stopped thread: its registers and memory, and ways to let it run a little."""

import os
import signal
import struct
from collections.abc import Sequence

from fuzzproto.process import tracer
from fuzzproto.process.procfs import FAULTS
from fuzzproto.process.stepping.tasks import ThreadGone, TracedTasks

VECTORS = 16
_LOW_HALVES, _IN_USE, _HIGH_HALVES = 160, 512, 576  # in the area that xsave writes
_TO_BE_RESTARTED = range((1 << 64) - 516, (1 << 64) - 511)
_NOWHERE = 0xF00


class StoppedThread:
    def __init__(self, task: int, tasks: TracedTasks) -> None:
        self.task, self._tasks = task, tasks
        self.registers = tracer.registers(task)
        try:
            self._memory = os.open(f"/proc/{task}/mem", os.O_RDWR)
        except OSError:
            raise ThreadGone from None

    def release(self) -> None:
        """Lets the thread run until its next system call."""
        os.close(self._memory)
        tracer.to_next_call(self.task)

    def read(self, address: int, size: int) -> bytes:
        """Returns fewer bytes where the mapped memory ends."""
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            return b""

    def words(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}Q", self.read(address, 8 * count).ljust(8 * count, b"\0"))

    def write(self, address: int, data: bytes) -> None:
        try:
            os.pwrite(self._memory, data, address)
        except (OSError, OverflowError):
            raise ThreadGone from None

    def vectors(self) -> list[int]:
        """The values of the ymm registers."""
        state = tracer.extended_state(self.task)
        offsets = [(_LOW_HALVES + 16 * number, _HIGH_HALVES + 16 * number) for number in range(VECTORS)]
        return [int.from_bytes(state[low : low + 16] + state[high : high + 16], "little") for low, high in offsets]

    def set_vectors(self, values: Sequence[int]) -> None:
        state, wide = tracer.extended_state(self.task), [value.to_bytes(32, "little") for value in values]
        if len(state) < _HIGH_HALVES:
            raise ThreadGone
        state[_LOW_HALVES : _LOW_HALVES + 16 * VECTORS] = b"".join(value[:16] for value in wide)
        state[_IN_USE] |= 0b10
        if len(state) > _HIGH_HALVES:
            state[_HIGH_HALVES : _HIGH_HALVES + 16 * VECTORS] = b"".join(value[16:] for value in wide)
            state[_IN_USE] |= 0b100
        tracer.set_extended_state(self.task, state)

    def step(self) -> None:
        """Runs one instruction, which may be a system call that blocks. Signals are not delivered."""
        start = self._write_registers()
        while True:
            tracer.step(self.task)
            number = self._await_stop()
            is_through = self.registers.orig_rax < 0 or self.registers.rax not in _TO_BE_RESTARTED
            if number == signal.SIGTRAP and self.registers.rip != start and is_through:
                return
            if number in FAULTS and number != signal.SIGTRAP:
                raise ThreadGone

    def finish_call(self) -> None:
        """Runs the function that the thread has just entered to its end, without delivering signals.

        The return address is replaced with an unmapped one, so a fault marks the end and no breakpoint is needed.
        """
        (caller,) = self.words(self.registers.rsp, 1)
        self.write(self.registers.rsp, struct.pack("Q", _NOWHERE))
        self._write_registers()
        tracer.go_on(self.task)
        while self._await_stop() not in FAULTS:
            tracer.go_on(self.task)
        if self.registers.rip != _NOWHERE:
            raise ThreadGone
        self.registers.rip = caller

    def _write_registers(self) -> int:
        self.registers.orig_rax = -1  # or the kernel might take it to be in a call still
        tracer.set_registers(self.task, self.registers)
        return int(self.registers.rip)

    def _await_stop(self) -> int:
        number = self._tasks.next_signal(self.task)
        self.registers = tracer.registers(self.task)
        return number
