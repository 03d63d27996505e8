"""Block coverage of an unmodified program: each block gets a breakpoint, which is removed at its first hit.

So the target slows down only for what is new.
"""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError

from fuzzproto.process import tracer
from fuzzproto.process.probes.binary import Binary
from fuzzproto.process.procfs import SYSTEM_LIBRARY, Code, code_of

_TRAP = 0xCC
_ENTRY_POINT = 9  # in the auxiliary vector
_SYSTEM_FOLDER = re.compile(r"(/usr)?/lib")


class _PatchedModule:
    """An executable file. `image` is its content with the breakpoints that are currently set."""

    def __init__(self, path: Path, first: int) -> None:
        self.path, binary = str(path), Binary(path)
        self.content, self.image = binary.content, bytearray(binary.content)
        offsets = [at for at in map(binary.offset, binary.blocks()) if self.content[at] != _TRAP]
        self.numbers = {offset: number for number, offset in enumerate(offsets, first)}
        for offset in offsets:
            self.image[offset] = _TRAP


class _MappedModule(NamedTuple):
    code: Code
    module: _PatchedModule


class Breakpoints:
    """Sets breakpoints in the program and its own libraries, once it reaches its entry point and those are loaded."""

    def __init__(self) -> None:
        self._modules: dict[str, _PatchedModule | None] = {}
        self._blocks: list[tuple[_PatchedModule, int]] = []
        self._mapped: dict[int, list[_MappedModule]] = {}  # by task
        self._entries: dict[int, tuple[int, bytes]] = {}  # likewise, with the byte that belongs there

    def on_exec(self, task: int) -> None:
        self._mapped[task] = []
        with suppress(OSError, KeyError, struct.error), _memory(task) as memory:
            entry = dict(struct.iter_unpack("LL", Path(f"/proc/{task}/auxv").read_bytes()))[_ENTRY_POINT]
            self._entries[task] = entry, os.pread(memory, 1, entry)
            os.pwrite(memory, bytes([_TRAP]), entry)

    def on_exit(self, task: int) -> None:
        self._mapped.pop(task, None)
        self._entries.pop(task, None)

    def on_trap(self, task: int) -> list[int] | None:
        """Handles a SIGTRAP, and returns the blocks that were hit. None if it was not one of these breakpoints."""
        address = tracer.program_counter(task) - 1
        entry, _ = self._entries.get(task, (None, b""))
        if entry == address:
            self._enter(task)
            tracer.set_program_counter(task, address)
            return []
        for code, module in self._code_of(task):
            offset = address - code.start + code.offset
            if code.start <= address < code.end and offset in module.numbers:
                self._patch(module, offset, module.content[offset], {task, *self._mapped})
                tracer.set_program_counter(task, address)
                return [module.numbers[offset]]
        return None

    def place(self, block: int) -> tuple[str, int]:
        module, offset = self._blocks[block]
        return module.path, offset

    def rearm(self, blocks: Iterable[int]) -> None:
        for number in blocks:
            self._patch(*self._blocks[number], _TRAP, list(self._mapped))

    def _enter(self, task: int) -> None:
        entry, original = self._entries.pop(task)
        del self._mapped[task]
        with suppress(OSError), _memory(task) as memory:
            os.pwrite(memory, original, entry)
            program = str(Path(f"/proc/{task}/exe").readlink())
            for code in code_of(task):
                if code.path not in self._modules:
                    self._load(code, is_program=code.path == program)
            for code, module in self._code_of(task):
                os.pwrite(memory, module.image[code.offset : code.offset + code.end - code.start], code.start)

    def _load(self, code: Code, is_program: bool) -> None:
        module = None
        if is_program or not (_SYSTEM_FOLDER.match(code.path) or SYSTEM_LIBRARY.match(code.module)):
            with suppress(OSError, ELFError, struct.error):
                module = _PatchedModule(Path(code.path), len(self._blocks))
                self._blocks += [(module, offset) for offset in module.numbers]
        self._modules[code.path] = module

    def _code_of(self, task: int) -> list[_MappedModule]:
        if task not in self._mapped:
            with suppress(OSError):
                parts = ((code, self._modules.get(code.path)) for code in code_of(task))
                self._mapped[task] = [_MappedModule(code, module) for code, module in parts if module]
        return self._mapped.get(task, [])

    def _patch(self, module: _PatchedModule, offset: int, byte: int, tasks: Iterable[int]) -> None:
        """Writes the byte in every process, or each child of a forking server would stop at the same blocks again."""
        module.image[offset] = byte
        for task in tasks:
            for code, held in self._code_of(task):
                if held is module and 0 <= offset - code.offset < code.end - code.start:
                    with suppress(OSError), _memory(task) as memory:
                        os.pwrite(memory, bytes([byte]), code.start + offset - code.offset)


@contextmanager
def _memory(task: int) -> Iterator[int]:
    descriptor = os.open(f"/proc/{task}/mem", os.O_RDWR)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
