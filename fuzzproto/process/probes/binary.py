"""Reads an ELF file for its blocks of code, its strings, and the numbers that it compares with."""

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
from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register

_SORTED_TABLE = b"\x01\x1b\x03\x3b"  # the one way in which linkers encode .eh_frame_hdr
_TEXT = re.compile(rb"[\t\n\r -~]{2,32}(?=\0)")
_STRING = re.compile(rb"(?<=\0)" + _TEXT.pattern)
_RUNTIME = re.compile(
    r"_*(afl_|cmplog|sanitizer|[a-z]{1,2}san|interceptor|ZN\d+__([a-z]{1,2}san|sanitizer|interception))"
)
_JUMPS = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)
_ENDS = (*_JUMPS, FlowControl.INDIRECT_BRANCH, FlowControl.RETURN)
_PADDING = (Mnemonic.NOP, Mnemonic.INT3)
_IMMEDIATES = range(OpKind.IMMEDIATE8, OpKind.IMMEDIATE32TO64 + 1)
_FILLED_SLOTS = (6, 7)  # R_X86_64_GLOB_DAT and R_X86_64_JUMP_SLOT
_UNTIL_TESTED = 3  # instructions


def _tests_result(instruction: Instruction) -> bool:
    is_result = instruction.op0_register in (Register.AL, Register.EAX, Register.RAX)
    return is_result and instruction.mnemonic in (Mnemonic.TEST, Mnemonic.CMP)


class Binary:
    """Addresses are those in the file. Code is decoded only for x86-64, and only where it has unwind data.

    That keeps tables in hand-written assembly from passing for code.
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
        blocks = {}
        for function in self._functions():
            jumps = Counter(each.near_branch_target for each in function if each.flow_control in _JUMPS)
            is_first = falls_through = True
            for instruction in function:
                is_padding = instruction.mnemonic in _PADDING and not falls_through
                if instruction.ip in jumps or (is_first and not is_padding):
                    blocks[instruction.ip] = max(1, jumps[instruction.ip] + (1 if falls_through else 0))
                elif is_padding:
                    continue
                flow = instruction.flow_control
                is_first, falls_through = flow in _ENDS, flow not in _ENDS or flow == FlowControl.CONDITIONAL_BRANCH
        return blocks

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
        found: Counter[int] = Counter()
        for function in self._functions():
            for instruction in function:
                mnemonic = instruction.mnemonic
                # A wide constant is loaded first, and an inlined memcmp uses xor.
                is_compared = mnemonic in (Mnemonic.CMP, Mnemonic.XOR) or instruction.op1_kind == OpKind.IMMEDIATE64
                if is_compared and instruction.op1_kind in _IMMEDIATES:
                    value = instruction.immediate(1)
                    found[value & 0xFF if value >> 8 == (1 << 56) - 1 else value] += 1
        return found

    def compared_strings(self) -> list[bytes]:
        """The strings that are passed to a call whose result is then tested, in the order of the code.

        This also finds a word that the linker has merged into the end of a longer string.
        """
        found = []
        for function in self._functions():
            passed: list[int] = []
            for at, instruction in enumerate(function):
                if instruction.mnemonic == Mnemonic.LEA and instruction.is_ip_rel_memory_operand:
                    passed.append(instruction.ip_rel_memory_address)
                elif instruction.mnemonic == Mnemonic.CALL:
                    if passed and any(map(_tests_result, function[at + 1 : at + 1 + _UNTIL_TESTED])):
                        found += [self._text_at(address) for address in passed]
                    passed = []
        return list(filter(None, found))

    def _text_at(self, address: int) -> bytes:
        text = _TEXT.match(self.content, self.offset(address))
        return text[0] if text else b""

    def strings(self) -> list[bytes]:
        """The constant strings in file order, which keeps those of one source file together."""
        section = self._file.get_section_by_name(".rodata")
        return _STRING.findall(b"\0" + section.data()) if section else []

    def _functions(self) -> Iterator[list[Instruction]]:
        for start, size in self._extents:
            at = self.offset(start)
            function = list(Decoder(64, self.content[at : at + size], ip=start))
            if not any(instruction.is_invalid for instruction in function):
                yield function

    @cached_property
    def _extents(self) -> list[tuple[int, int]]:
        header = next((segment for segment in self._segments if segment.p_type == "PT_GNU_EH_FRAME"), None)
        if not header or self._file["e_machine"] != "EM_X86_64":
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
