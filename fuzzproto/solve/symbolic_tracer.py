"""Lets the target run until it reads the leg, and emulates that thread from there. System calls run for real."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from iced_x86 import Decoder, EncodingKind, Mnemonic
from triton import EXCEPTION, Instruction

from fuzzproto.process.procfs import code_of, holder, start_of
from fuzzproto.process.stepping.reads import finished_read
from fuzzproto.process.stepping.tasks import ThreadGone, TracedTasks
from fuzzproto.process.stepping.thread import StoppedThread
from fuzzproto.process.supervisor_client import CodeOffset
from fuzzproto.solve.emulator_state import EmulatorState
from fuzzproto.solve.frontier import Frontier
from fuzzproto.solve.libc_models import LibcModels, Operand
from fuzzproto.solve.path import SymbolicPath
from fuzzproto.solve.symbolic_input import SymbolicInput
from fuzzproto.solve.symbolize_reads import InputLocator, InputSymbols

_MOST_INSTRUCTIONS = 500_000
_LONGEST_CONCRETE_RUN = 20_000  # instructions in a row that touch no symbol
_LONGEST_INSTRUCTION = 15
_ANSWERED_BY_THE_PROCESSOR = (Mnemonic.CPUID, Mnemonic.RDTSC, Mnemonic.RDTSCP, Mnemonic.XGETBV)
_STOPS = (Mnemonic.INVALID, Mnemonic.INT3, Mnemonic.HLT, Mnemonic.UD2)


def trace_input(
    tasks: TracedTasks, symbolic_input: SymbolicInput, frontier: Frontier, deadline: float
) -> SymbolicPath | None:
    """The path that the target takes on the input; None if it never reads the input."""
    locator = InputLocator(symbolic_input.data)
    with suppress(ThreadGone):
        while True:
            thread = StoppedThread(tasks.next_call(), tasks)
            if (read := finished_read(thread)) and (addresses := locator.locate(read)):
                return _SymbolicTracer(EmulatorState(thread), symbolic_input, locator, frontier).run(
                    addresses, deadline
                )
            thread.release()
    return None


class _SymbolicTracer:
    def __init__(
        self, emulator: EmulatorState, symbolic_input: SymbolicInput, locator: InputLocator, frontier: Frontier
    ) -> None:
        self._emulator, self._thread, self._locator = emulator, emulator.thread, locator
        self._path, self._libc = (
            SymbolicPath(InputSymbols(emulator, symbolic_input)),
            LibcModels(emulator, self._compared),
        )
        self._code = code_of(self._thread.task)
        self._concrete_run = 0
        self._actions: dict[int, Callable[[], None]] = {  # by address
            self._thread.words(start + slot, 1)[0]: model
            for path, module in frontier.modules.items()
            if (start := start_of(self._thread.task, path))
            for slot, name in module.imports.items()
            if (model := self._libc.model(name))
        }

    def run(self, addresses: dict[int, int], deadline: float) -> SymbolicPath:
        """Emulates until a limit is reached or the thread ends. The path up to there is valid either way."""
        emulator, actions = self._emulator, self._actions
        self._path.symbols.deliver(addresses)
        program_counter = partial(emulator.triton.getConcreteRegisterValue, emulator.triton.registers.rip)
        with suppress(ThreadGone):
            for _ in range(_MOST_INSTRUCTIONS):
                if emulator.has_faulted or self._concrete_run > _LONGEST_CONCRETE_RUN or time.monotonic() > deadline:
                    break
                if (address := program_counter()) not in actions:
                    actions[address] = self._action_at(address)
                actions[address]()
        return self._path

    def _action_at(self, address: int) -> Callable[[], None]:
        path, _ = self._code_offset(address)
        if path == "[vdso]":  # whose data only the thread itself can read
            return self._libc.run_natively
        if not (code := self._thread.read(address, _LONGEST_INSTRUCTION)):
            raise ThreadGone
        decoded = Decoder(64, code).decode()
        if decoded.mnemonic in _STOPS:
            raise ThreadGone
        if decoded.mnemonic == Mnemonic.SYSCALL:
            return self._system_call
        if decoded.mnemonic in _ANSWERED_BY_THE_PROCESSOR or decoded.encoding == EncodingKind.EVEX:
            return self._step
        return partial(self._emulate, address, code[: decoded.len])

    def _emulate(self, address: int, code: bytes) -> None:
        instruction, triton = Instruction(address, code), self._emulator.triton
        try:
            is_supported = triton.processing(instruction) == EXCEPTION.NO_FAULT
        except TypeError:  # how Triton's own errors arrive
            is_supported = False
        if not is_supported:
            self._emulator["rip"], self._actions[address] = address, self._step
        elif not instruction.isSymbolized():
            self._concrete_run += 1
        else:
            self._concrete_run = 0
            if triton.getPathPredicateSize():
                self._branched(address)

    def _branched(self, address: int) -> None:
        triton = self._emulator.triton
        for constraint in triton.getPathConstraints():
            sides = {side["isTaken"]: self._code_offset(side["dstAddr"]) for side in constraint.getBranchConstraints()}
            self._path.add_branch(
                self._code_offset(address), constraint.getTakenPredicate(), sides[True], sides.get(False)
            )
        triton.clearPathConstraints()

    def _compared(self, caller: int, *operands: Operand) -> None:
        self._concrete_run = 0
        self._path.add_comparison(self._code_offset(caller), *operands)

    def _step(self) -> None:
        self._emulator.run_natively(self._thread.step)

    def _system_call(self) -> None:
        self._step()
        if read := finished_read(self._thread):
            for buffer in read.buffers:  # this clears old symbols, also from bytes whose value is unchanged
                self._emulator.write(buffer.start, self._thread.read(buffer.start, len(buffer)))
            self._path.symbols.deliver(self._locator.locate(read))

    def _code_offset(self, address: int) -> CodeOffset:
        code = holder(self._code, address)
        return (code.path, address - code.start + code.offset) if code else ("", address)
