"""Reads an ELF file for its blocks of code, its strings, and the numbers that it compares with."""

import platform
import re
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import cast

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection

_SORTED_TABLE = b"\x01\x1b\x03\x3b"  # the one way in which linkers encode .eh_frame_hdr
_TEXT = re.compile(rb"[\t\n\r -~]{2,32}(?=\0)")
_STRING = re.compile(rb"(?<=\0)" + _TEXT.pattern)
_RUNTIME = re.compile(
    r"_*(afl_|cmplog|sanitizer|[a-z]{1,2}san|interceptor|ZN\d+__([a-z]{1,2}san|sanitizer|interception))"
)
_FILLED_SLOTS = (6, 7)  # R_X86_64_GLOB_DAT and R_X86_64_JUMP_SLOT


class Binary:
    """Addresses are those in the file. Code is decoded only on x86-64, where the decoder is installed.

    It also has to have unwind data, which keeps tables in hand-written assembly from passing for code.
    """

    def __init__(self, path: Path) -> None:
        self.content = path.read_bytes()
        self._file = ELFFile(BytesIO(self.content))
        self._segments = [segment.header for segment in self._file.iter_segments()]
        self._loaded = [segment for segment in self._segments if segment.p_type == "PT_LOAD"]

    def offset(self, address: int) -> int:
        segment = self._loaded[bisect_right(self._loaded, address, key=lambda each: each.p_vaddr) - 1]
        return int(address - segment.p_vaddr + segment.p_offset)

    def blocks(self) -> dict[int, int]:
        """The address of each basic block, with the number of edges into it."""
        if not self._extents:
            return {}
        from fuzzproto.process.probes.instructions import blocks

        return blocks(self._functions())

    def imports(self) -> dict[int, str]:
        """The slots that the loader fills with the addresses of symbols, counted from where the file is mapped."""
        imports = {}
        for section in self._file.iter_sections():
            if isinstance(section, RelocationSection) and section["sh_link"]:
                symbols = cast(SymbolTableSection, self._file.get_section(section["sh_link"]))
                for slot in section.iter_relocations():
                    if slot["r_info_type"] in _FILLED_SLOTS:
                        imports[slot["r_offset"] - self._loaded[0].p_vaddr] = symbols.get_symbol(
                            slot["r_info_sym"]
                        ).name
        return imports

    def comparisons(self) -> Counter[int]:
        if not self._extents:
            return Counter()
        from fuzzproto.process.probes.instructions import comparisons

        return comparisons(self._functions())

    def compared_strings(self) -> list[bytes]:
        """The strings that are passed to a call whose result is then tested, in the order of the code.

        This also finds a word that the linker has merged into the end of a longer string.
        """
        if not self._extents:
            return []
        from fuzzproto.process.probes.instructions import tested_arguments

        return list(filter(None, map(self._text_at, tested_arguments(self._functions()))))

    def _text_at(self, address: int) -> bytes:
        text = _TEXT.match(self.content, self.offset(address))
        return text[0] if text else b""

    def strings(self) -> list[bytes]:
        """The constant strings in file order, which keeps those of one source file together."""
        section = self._file.get_section_by_name(".rodata")
        return _STRING.findall(b"\0" + section.data()) if section else []

    def _functions(self) -> Iterator[tuple[int, bytes]]:
        for start, size in self._extents:
            at = self.offset(start)
            yield start, self.content[at : at + size]

    @cached_property
    def _extents(self) -> list[tuple[int, int]]:
        header = next((segment for segment in self._segments if segment.p_type == "PT_GNU_EH_FRAME"), None)
        if not header or self._file["e_machine"] != "EM_X86_64" or platform.machine() != "x86_64":
            return []
        table, foreign = self.content[header.p_offset : header.p_offset + header.p_filesz], self._runtime_functions()
        if not table.startswith(_SORTED_TABLE):
            return []
        return [
            (header.p_vaddr + start, struct.unpack_from("<I", self.content, header.p_offset + entry + 12)[0])
            for start, entry in struct.iter_unpack("<ii", table[12 : 12 + 8 * int.from_bytes(table[8:12], "little")])
            if header.p_vaddr + start not in foreign
        ]

    def _runtime_functions(self) -> set[int]:
        """The addresses of the functions that a compiler has linked in for instrumentation."""
        symbols = self._file.get_section_by_name(".symtab")
        if not isinstance(symbols, SymbolTableSection) or not re.search(b"__afl_|__sanitizer", self.content):
            return set()
        return {each["st_value"] for each in symbols.iter_symbols() if _RUNTIME.match(each.name)}
