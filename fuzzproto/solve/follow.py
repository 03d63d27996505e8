"""Lets the target run until it reads the leg, and emulates that thread from there. System calls run for real."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from iced_x86 import Decoder, EncodingKind, Mnemonic
from triton import EXCEPTION, Instruction

from fuzzproto.process.locations import code_of, holder, start_of
from fuzzproto.process.stepping.reads import finished_read
from fuzzproto.process.stepping.tasks import Gone, Tasks
from fuzzproto.process.stepping.thread import Thread
from fuzzproto.process.supervised import CodeOffset
from fuzzproto.solve.frontier import Frontier
from fuzzproto.solve.library import Library, Operand
from fuzzproto.solve.mirror import Mirror
from fuzzproto.solve.path import Path
from fuzzproto.solve.subject import Subject
from fuzzproto.solve.symbols import Arrival, Symbols

_MOST_INSTRUCTIONS = 500_000
_MOST_UNRELATED = 20_000  # instructions in a row that touch no symbol
_LONGEST_INSTRUCTION = 15
_ANSWERED_BY_THE_PROCESSOR = (Mnemonic.CPUID, Mnemonic.RDTSC, Mnemonic.RDTSCP, Mnemonic.XGETBV)
_STOPS = (Mnemonic.INVALID, Mnemonic.INT3, Mnemonic.HLT, Mnemonic.UD2)


def follow(tasks: Tasks, subject: Subject, frontier: Frontier, deadline: float) -> Path | None:
    """None if the leg was never read."""
    arrival = Arrival(subject.data)
    with suppress(Gone):
        while True:
            thread = Thread(tasks.next_call(), tasks)
            if (read := finished_read(thread)) and (addresses := arrival.place(read)):
                return _Follower(Mirror(thread), subject, arrival, frontier).run(addresses, deadline)
            thread.release()
    return None


class _Follower:
    def __init__(self, mirror: Mirror, subject: Subject, arrival: Arrival, frontier: Frontier) -> None:
        self._mirror, self._thread, self._arrival = mirror, mirror.thread, arrival
        self._path, self._library = Path(Symbols(mirror, subject)), Library(mirror, self._compared)
        self._code = code_of(self._thread.task)
        self._unrelated = 0
        self._actions: dict[int, Callable[[], None]] = {  # by address
            self._thread.words(start + slot, 1)[0]: stand_in
            for path, module in frontier.modules.items()
            if (start := start_of(self._thread.task, path))
            for slot, name in module.imports.items()
            if (stand_in := self._library.stand_in(name))
        }

    def run(self, addresses: dict[int, int], deadline: float) -> Path:
        """Whatever ends it, the path so far is good."""
        mirror, actions = self._mirror, self._actions
        self._path.symbols.deliver(addresses)
        counter = partial(mirror.triton.getConcreteRegisterValue, mirror.triton.registers.rip)
        with suppress(Gone):
            for _ in range(_MOST_INSTRUCTIONS):
                if mirror.has_faulted or self._unrelated > _MOST_UNRELATED or time.monotonic() > deadline:
                    break
                if (address := counter()) not in actions:
                    actions[address] = self._action_at(address)
                actions[address]()
        return self._path

    def _action_at(self, address: int) -> Callable[[], None]:
        if self._place(address)[0] == "[vdso]":  # whose data only the thread itself can read
            return self._library.run_natively
        if not (code := self._thread.read(address, _LONGEST_INSTRUCTION)):
            raise Gone
        decoded = Decoder(64, code).decode()
        if decoded.mnemonic in _STOPS:
            raise Gone
        if decoded.mnemonic == Mnemonic.SYSCALL:
            return self._system_call
        if decoded.mnemonic in _ANSWERED_BY_THE_PROCESSOR or decoded.encoding == EncodingKind.EVEX:
            return self._step
        return partial(self._emulate, address, code[: decoded.len])

    def _emulate(self, address: int, code: bytes) -> None:
        instruction, triton = Instruction(address, code), self._mirror.triton
        try:
            is_supported = triton.processing(instruction) == EXCEPTION.NO_FAULT
        except TypeError:  # how Triton's own errors arrive
            is_supported = False
        if not is_supported:
            self._mirror["rip"], self._actions[address] = address, self._step
        elif not instruction.isSymbolized():
            self._unrelated += 1
        else:
            self._unrelated = 0
            if triton.getPathPredicateSize():
                self._branched(address)

    def _branched(self, address: int) -> None:
        triton = self._mirror.triton
        for constraint in triton.getPathConstraints():
            sides = {side["isTaken"]: self._place(side["dstAddr"]) for side in constraint.getBranchConstraints()}
            self._path.add_branch(self._place(address), constraint.getTakenPredicate(), sides[True], sides.get(False))
        triton.clearPathConstraints()

    def _compared(self, caller: int, *operands: Operand) -> None:
        self._unrelated = 0
        self._path.add_comparison(self._place(caller), *operands)

    def _step(self) -> None:
        self._mirror.run_natively(self._thread.step)

    def _system_call(self) -> None:
        self._step()
        if read := finished_read(self._thread):
            for buffer in read.buffers:  # a byte with its old value has lost its old symbol all the same
                self._mirror.write(buffer.start, self._thread.read(buffer.start, len(buffer)))
            self._path.symbols.deliver(self._arrival.place(read))

    def _place(self, address: int) -> CodeOffset:
        code = holder(self._code, address)
        return (code.path, address - code.start + code.offset) if code else ("", address)
