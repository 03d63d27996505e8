"""Names the function at an offset in a 64-bit ELF file. The supervisor uses it, so it needs no library."""

import mmap
import struct
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_SYMBOL_TABLE, _FUNCTION = 2, 2
_SECTION, _SYMBOL = struct.Struct("<4xI8xQQQI20x"), struct.Struct("<IBxHQQ")


class _Section(NamedTuple):
    kind: int
    address: int
    offset: int
    size: int
    link: int


class SymbolTable(NamedTuple):
    functions: list[tuple[int, int, int]]  # in order: each one's offset in the file, its size, and where its name is
    names: bytes

    def function_at(self, offset: int) -> str:
        """Its name as the linker has it, or nothing."""
        if index := bisect_right(self.functions, offset, key=lambda function: function[0]):
            start, size, name = self.functions[index - 1]
            if offset < start + size:
                return self.names[name : self.names.find(0, name)].decode(errors="replace")
        return ""


@lru_cache(maxsize=16)
def symbols_of(path: str) -> SymbolTable:
    """Empty for a file that is stripped or cannot be read."""
    try:
        with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _read(data)
    except (OSError, ValueError, IndexError, OverflowError, struct.error):
        return SymbolTable([], b"")


def _read(data: mmap.mmap) -> SymbolTable:
    first, count = struct.unpack_from("<40xQ12xH", data) if data[: len(_MAGIC)] == _MAGIC else (0, 0)
    sections = [_Section(*_SECTION.unpack_from(data, first + number * _SECTION.size)) for number in range(count)]
    table = next((section for section in sections if section.kind == _SYMBOL_TABLE), None)
    if not table:
        return SymbolTable([], b"")
    functions = [
        (address - sections[section].address + sections[section].offset, size, name)
        for name, info, section, address, size in _SYMBOL.iter_unpack(data[table.offset : table.offset + table.size])
        if info & 0xF == _FUNCTION and size and 0 < section < count
    ]
    names = sections[table.link]
    return SymbolTable(sorted(functions), data[names.offset : names.offset + names.size])
