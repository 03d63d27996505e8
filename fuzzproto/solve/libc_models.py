"""Models of the C library's functions whose real code would hide what they do from the solver, or only cost time."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fuzzproto.solve.emulator_state import EmulatorState, Node

_LONGEST_COMPARED = 256
_LONGEST_COPY = 1 << 20
_NATIVE = re.compile(
    r"[cm]alloc|free|_Z(nw|na|dl|da).*|(__)?(v?[fd]?printf|v?syslog)(_chk)?|f?puts|perror|f(open(64)?|flush|close)"
    r"|(gm|local|mk|strf)?time(_r)?|inet_ntop|get(addr|name)info|pthread_(mutex|rwlock|cond)_.*"
)


class Operand(NamedTuple):
    data: bytes
    symbols: list[Node | None]


class LibcModels:
    def __init__(self, emulator: EmulatorState, on_compare: Callable[[int, Operand, Operand], None]) -> None:
        """`on_compare` is told where the call returns to, and both sides without their terminators."""
        self._emulator, self._on_compare = emulator, on_compare

    def model(self, name: str) -> Callable[[], None] | None:
        """The model of a function, if it has one. It runs at the function's entry, and returns to the caller."""
        if re.fullmatch(r"strn?(case)?cmp|memcmp|bcmp", name):
            return partial(self._compare, name.startswith("str"), not re.match("str[^n]", name), "case" in name)
        if re.fullmatch(r"(__)?mem(cpy|move)(_chk)?", name):
            return self._copy
        if re.fullmatch(r"(__)?memset(_chk)?", name):
            return self._fill
        return self.run_natively if _NATIVE.fullmatch(name) else None

    def run_natively(self) -> None:
        self._emulator.run_natively(self._emulator.thread.finish_call)
        self._emulator["rax"] = self._emulator["rax"]  # setting a register makes it concrete

    def _copy(self) -> None:
        emulator = self._emulator
        target, source, size = emulator["rdi"], emulator["rsi"], emulator["rdx"]
        if size > _LONGEST_COPY:
            return self.run_natively()
        data, symbols = self._operand(source, size)
        emulator.write(target, data)
        for address, symbol in enumerate(symbols, target):
            if symbol is not None:
                emulator.put_symbol(address, symbol)
        return self._return(target)

    def _fill(self) -> None:
        emulator = self._emulator
        if emulator["rdx"] > _LONGEST_COPY:
            return self.run_natively()
        emulator.write(emulator["rdi"], bytes([emulator["sil"]]) * emulator["rdx"])
        return self._return(emulator["rdi"])

    def _compare(self, is_text: bool, is_counted: bool, ignores_case: bool) -> None:
        emulator, ast = self._emulator, self._emulator.ast
        most = emulator["rdx"] if is_counted else _LONGEST_COMPARED + 1
        starts = emulator["rdi"], emulator["rsi"]
        sizes = [self._text_size(start, min(most, _LONGEST_COMPARED + 1)) if is_text else most for start in starts]
        if min(sizes) > _LONGEST_COMPARED:
            return self.run_natively()
        ours, theirs = (self._operand(start, min(most, min(sizes) + (1 if is_text else 0))) for start in starts)
        result = ast.bv(0, 32)
        for one, other in reversed([*zip(*(self._nodes(side, ignores_case) for side in (ours, theirs)), strict=True)]):
            result = ast.ite(one == 0, ast.bv(0, 32), result) if is_text else result
            result = ast.ite(one == other, result, ast.zx(24, one) - ast.zx(24, other))
        self._return(result.evaluate())
        if result.isSymbolized():
            expression = emulator.triton.newSymbolicExpression(ast.zx(32, result))
            emulator.triton.assignSymbolicExpressionToRegister(expression, emulator.triton.registers.rax)
            self._on_compare(emulator["rip"], *map(self._operand, starts, sizes))
        return None

    def _nodes(self, operand: Operand, ignores_case: bool) -> list[Node]:
        ast = self._emulator.ast
        nodes = [ast.bv(byte, 8) if symbol is None else symbol for byte, symbol in zip(*operand, strict=True)]
        if not ignores_case:
            return nodes
        return [ast.ite(ast.bvule(node - ord("A"), ast.bv(25, 8)), node | 0x20, node) for node in nodes]

    def _text_size(self, address: int, most: int) -> int:
        return next((size for size in range(most) if self._emulator.read(address + size, 1) == b"\0"), most)

    def _operand(self, address: int, size: int) -> Operand:
        return Operand(
            self._emulator.read(address, size), [*map(self._emulator.symbol_at, range(address, address + size))]
        )

    def _return(self, result: int) -> None:
        emulator = self._emulator
        emulator["rax"], emulator["rip"] = result, int.from_bytes(emulator.read(emulator["rsp"], 8), "little")
        emulator["rsp"] += 8
