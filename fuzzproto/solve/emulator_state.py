"""Triton's copy of a stopped thread. Memory is fetched at its first use, and steps can run on the real thread."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from triton import ARCH, CALLBACK, MODE, MemoryAccess, TritonContext

from fuzzproto.process.stepping.thread import VECTORS, StoppedThread

_LINE = 256  # bytes
_GENERAL = ("rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "rip", *(f"r{number}" for number in range(8, 16)))
_FLAGS = {"cf": 0, "pf": 2, "af": 4, "zf": 6, "sf": 7, "df": 10, "of": 11}
_NOT_ZERO = re.compile(rb"[^\0]+")

Node = Any  # of Triton's syntax trees


class EmulatorState:
    def __init__(self, thread: StoppedThread) -> None:
        self.thread = thread
        self.triton = triton = TritonContext(ARCH.X86_64)
        self.ast = triton.getAstContext()
        for mode in (MODE.ONLY_ON_SYMBOLIZED, MODE.ALIGNED_MEMORY, MODE.AST_OPTIMIZATIONS, MODE.CONSTANT_FOLDING):
            triton.setMode(mode, True)
        self.has_faulted = False
        self._lines: dict[int, bytes] = {}  # as the thread has them
        self._written: set[int] = set()
        self._vectors = [getattr(triton.registers, f"ymm{number}") for number in range(VECTORS)]
        self._callbacks = {  # Triton keeps no reference to them
            CALLBACK.GET_CONCRETE_MEMORY_VALUE: self._on_load,
            CALLBACK.SET_CONCRETE_MEMORY_VALUE: self._on_store,
        }
        for kind, callback in self._callbacks.items():
            triton.addCallback(kind, callback)
        self._fetch_registers()

    def __getitem__(self, register: str) -> int:
        return int(self.triton.getConcreteRegisterValue(getattr(self.triton.registers, register)))

    def __setitem__(self, register: str, value: int) -> None:
        self.triton.setConcreteRegisterValue(getattr(self.triton.registers, register), value)

    def read(self, address: int, size: int) -> bytes:
        self._fetch(address, size)
        return bytes(self.triton.getConcreteMemoryAreaValue(address, size, False))

    def write(self, address: int, data: bytes) -> None:
        self._written.update(self._fetch(address, len(data)))
        self.triton.setConcreteMemoryAreaValue(address, data, False)

    def symbol_at(self, address: int) -> Node | None:
        expression = self.triton.getSymbolicMemory(address)
        return self.ast.reference(expression) if expression and expression.isSymbolized() else None

    def put_symbol(self, address: int, node: Node) -> None:
        """Makes a byte symbolic. The node must evaluate to the byte's current value."""
        self.triton.assignSymbolicExpressionToMemory(self.triton.newSymbolicExpression(node), MemoryAccess(address, 1))

    def run_natively(self, run: Callable[[], None]) -> None:
        """Calls `run` to advance the real thread. Whatever the thread changes is concrete afterwards."""
        self._write_back()
        run()
        self._fetch_registers()
        for line, known in self._lines.items():
            if (now := self.thread.read(line, _LINE)) != known and len(now) == _LINE:
                self._lines[line] = now
                for offset, data in _changes(known, now):
                    self.triton.setConcreteMemoryAreaValue(line + offset, data, False)

    def _write_back(self) -> None:
        thread = self.thread
        for line in self._written:
            known, self._lines[line] = self._lines[line], self.read(line, _LINE)
            for offset, data in _changes(known, self._lines[line]):  # the rest may be another thread's
                thread.write(line + offset, data)
        self._written.clear()
        for name in _GENERAL:
            setattr(thread.registers, name, self[name])
        for name, bit in _FLAGS.items():
            thread.registers.eflags = thread.registers.eflags & ~(1 << bit) | self[name] << bit
        thread.set_vectors([self.triton.getConcreteRegisterValue(vector) for vector in self._vectors])

    def _fetch_registers(self) -> None:
        registers = self.thread.registers
        values = {name: getattr(registers, name) for name in _GENERAL} | {"fs": registers.fs_base}
        values |= {name: registers.eflags >> bit & 1 for name, bit in _FLAGS.items()}
        values |= {f"ymm{number}": value for number, value in enumerate(self.thread.vectors())}
        for name, value in values.items():
            if self[name] != value:
                self[name] = value

    def _fetch(self, address: int, size: int, is_stored: bool = False) -> range:
        """Loads memory from the thread.

        Triton reports a store after writing its symbols, so stored bytes are skipped.
        """
        lines = range(address & -_LINE, address + size, _LINE)
        for line in lines:
            if line not in self._lines:
                data = self.thread.read(line, _LINE)
                self.has_faulted |= not data
                self._lines[line] = data = data.ljust(_LINE, b"\0")
                gap_start, gap_end = (max(0, address - line), address + size - line) if is_stored else (0, 0)
                self.triton.setConcreteMemoryAreaValue(line, data[:gap_start], False)
                self.triton.setConcreteMemoryAreaValue(line + gap_end, data[gap_end:], False)
        return lines

    def _on_load(self, _: object, access: MemoryAccess) -> None:
        self._fetch(access.getAddress(), access.getSize())

    def _on_store(self, _: object, access: MemoryAccess, __: object) -> None:
        self._written.update(self._fetch(access.getAddress(), access.getSize(), is_stored=True))


def _changes(old: bytes, new: bytes) -> Iterator[tuple[int, bytes]]:
    difference = (int.from_bytes(old) ^ int.from_bytes(new)).to_bytes(len(old))
    return ((run.start(), new[run.start() : run.end()]) for run in _NOT_ZERO.finditer(difference))
