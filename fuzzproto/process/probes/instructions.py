"""Decodes x86-64 code for its blocks, and for the numbers and strings that it compares with."""

from collections import Counter
from collections.abc import Iterable, Iterator

from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register

_JUMPS = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)
_ENDS = (*_JUMPS, FlowControl.INDIRECT_BRANCH, FlowControl.RETURN)
_PADDING = (Mnemonic.NOP, Mnemonic.INT3)
_IMMEDIATES = range(OpKind.IMMEDIATE8, OpKind.IMMEDIATE32TO64 + 1)
_UNTIL_TESTED = 3  # instructions

Functions = Iterable[tuple[int, bytes]]  # each one's address and code


def blocks(functions: Functions) -> dict[int, int]:
    """The address of each basic block, with the number of edges into it."""
    found = {}
    for function in _decoded(functions):
        jumps = Counter(each.near_branch_target for each in function if each.flow_control in _JUMPS)
        is_first = falls_through = True
        for instruction in function:
            is_padding = instruction.mnemonic in _PADDING and not falls_through
            if instruction.ip in jumps or (is_first and not is_padding):
                found[instruction.ip] = max(1, jumps[instruction.ip] + (1 if falls_through else 0))
            elif is_padding:
                continue
            flow = instruction.flow_control
            is_first, falls_through = flow in _ENDS, flow not in _ENDS or flow == FlowControl.CONDITIONAL_BRANCH
    return found


def comparisons(functions: Functions) -> Counter[int]:
    found: Counter[int] = Counter()
    for function in _decoded(functions):
        for instruction in function:
            # A wide constant is loaded first, and an inlined memcmp uses xor.
            is_wide = instruction.op1_kind == OpKind.IMMEDIATE64
            if (
                is_wide or instruction.mnemonic in (Mnemonic.CMP, Mnemonic.XOR)
            ) and instruction.op1_kind in _IMMEDIATES:
                value = instruction.immediate(1)
                found[value & 0xFF if value >> 8 == (1 << 56) - 1 else value] += 1
    return found


def tested_arguments(functions: Functions) -> Iterator[int]:
    """The addresses that are passed to a call whose result is then tested, in the order of the code."""
    for function in _decoded(functions):
        passed: list[int] = []
        for at, instruction in enumerate(function):
            if instruction.mnemonic == Mnemonic.LEA and instruction.is_ip_rel_memory_operand:
                passed.append(instruction.ip_rel_memory_address)
            elif instruction.mnemonic == Mnemonic.CALL:
                if passed and any(map(_tests_result, function[at + 1 : at + 1 + _UNTIL_TESTED])):
                    yield from passed
                passed = []


def _tests_result(instruction: Instruction) -> bool:
    is_result = instruction.op0_register in (Register.AL, Register.EAX, Register.RAX)
    return is_result and instruction.mnemonic in (Mnemonic.TEST, Mnemonic.CMP)


def _decoded(functions: Functions) -> Iterator[list[Instruction]]:
    for address, code in functions:
        function = list(Decoder(64, code, ip=address))
        if not any(instruction.is_invalid for instruction in function):
            yield function
