"""Reads an ELF file for its blocks of code, its strings, and the numbers that it compares with."""

import platform
import re
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from io import BytesIO
from itertools import starmap
from pathlib import Path
from typing import NamedTuple, cast

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection

from fuzzproto.process.probes.go_functions import go_functions
from fuzzproto.process.runtimes import is_runtime

_SORTED_TABLE = b"\x01\x1b\x03\x3b"  # the one way in which linkers encode .eh_frame_hdr
_TEXT = re.compile(rb"[\t\n\r -~]{2,32}(?=\0)")
_STRING = re.compile(rb"(?<=\0)" + _TEXT.pattern)
_RUNTIME = re.compile(
    r"_*(afl_|cmplog|sanitizer|[a-z]{1,2}san|interceptor|ZN\d+__([a-z]{1,2}san|sanitizer|interception))"
)
_GO_NAME = re.compile(r"(?!(go|type)[.:])[^.]+\.")  # in a package, and not made by the compiler
_FILLED_SLOTS = (6, 7)  # R_X86_64_GLOB_DAT and R_X86_64_JUMP_SLOT


class NamedFunction(NamedTuple):
    address: int
    size: int
    name: str


class Binary:
    """Addresses are those in the file. Code is decoded only on x86-64, where the decoder is installed.

    It also has to have unwind data or Go's table of functions, so that tables in assembly do not pass for code.
    """

    def __init__(self, path: Path) -> None:
        self.content = path.read_bytes()
        self._file = ELFFile(BytesIO(self.content))
        self._segments = [segment.header for segment in self._file.iter_segments()]
        self._loaded = [segment for segment in self._segments if segment.p_type == "PT_LOAD"]

    def offset(self, address: int) -> int:
        segment = self._loaded[bisect_right(self._loaded, address, key=lambda each: each.p_vaddr) - 1]
        return int(address - segment.p_vaddr + segment.p_offset)

    def address_of(self, name: str) -> int | None:
        """Of a symbol that this file defines."""
        for table in map(self._file.get_section_by_name, (".dynsym", ".symtab")):
            named = table.get_symbol_by_name(name) if isinstance(table, SymbolTableSection) else None
            if defined := [each for each in named or () if each["st_shndx"] != "SHN_UNDEF"]:
                return int(defined[0]["st_value"])
        return None

    def named_functions(self) -> list[NamedFunction]:
        """Those that have a symbol, and whose blocks can be found."""
        table, sizes = self._file.get_section_by_name(".symtab"), dict(self._extents)
        symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
        names = {each["st_value"]: each.name for each in symbols if each["st_info"]["type"] == "STT_FUNC"}
        names |= {function.address: function.name for function in self._go_functions}
        return [NamedFunction(address, size, names[address]) for address, size in sizes.items() if address in names]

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
        if self._file["e_machine"] != "EM_X86_64" or platform.machine() != "x86_64":
            return []
        return self._unwound_extents() + [(function.address, function.size) for function in self._go_functions]

    @cached_property
    def _go_functions(self) -> list[NamedFunction]:
        """Without the standard library, whose scheduler and garbage collector would only add noise."""
        tables = [section for section in self._file.iter_sections() if section.name.endswith(".gopclntab")]
        functions = starmap(NamedFunction, go_functions(tables[0].data(), self._go_text) if tables else ())
        return [each for each in functions if _GO_NAME.match(each.name) and not is_runtime(each.name, ".go:1")]

    def _go_text(self) -> int | None:
        return self.address_of("runtime.text")

    def _unwound_extents(self) -> list[tuple[int, int]]:
        if not (header := next((each for each in self._segments if each.p_type == "PT_GNU_EH_FRAME"), None)):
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
