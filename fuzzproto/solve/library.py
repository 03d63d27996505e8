"""Stands in for the C library's functions whose own code would hide what they do, or only cost time."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fuzzproto.solve.mirror import Mirror, Node

_LONGEST_COMPARED = 256
_LONGEST_COPY = 1 << 20
_NATIVE = re.compile(
    r"[cm]alloc|free|_Z(nw|na|dl|da).*|(__)?(v?[fd]?printf|v?syslog)(_chk)?|f?puts|perror|f(open(64)?|flush|close)"
    r"|(gm|local|mk|strf)?time(_r)?|inet_ntop|get(addr|name)info|pthread_(mutex|rwlock|cond)_.*"
)


class Operand(NamedTuple):
    data: bytes
    symbols: list[Node | None]


class Library:
    def __init__(self, mirror: Mirror, on_compare: Callable[[int, Operand, Operand], None]) -> None:
        """`on_compare` is told where the call returns to, and both sides without their terminators."""
        self._mirror, self._on_compare = mirror, on_compare

    def stand_in(self, name: str) -> Callable[[], None] | None:
        """It is called at the function's first instruction, and leaves the thread back in the caller."""
        if re.fullmatch(r"strn?(case)?cmp|memcmp|bcmp", name):
            return partial(self._compare, name.startswith("str"), not re.match("str[^n]", name), "case" in name)
        if re.fullmatch(r"(__)?mem(cpy|move)(_chk)?", name):
            return self._copy
        if re.fullmatch(r"(__)?memset(_chk)?", name):
            return self._fill
        return self.run_natively if _NATIVE.fullmatch(name) else None

    def run_natively(self) -> None:
        self._mirror.run_natively(self._mirror.thread.finish_call)
        self._mirror["rax"] = self._mirror["rax"]

    def _copy(self) -> None:
        mirror = self._mirror
        target, source, size = mirror["rdi"], mirror["rsi"], mirror["rdx"]
        if size > _LONGEST_COPY:
            return self.run_natively()
        data, symbols = self._operand(source, size)
        mirror.write(target, data)
        for address, symbol in enumerate(symbols, target):
            if symbol is not None:
                mirror.put_symbol(address, symbol)
        return self._leave(target)

    def _fill(self) -> None:
        mirror = self._mirror
        if mirror["rdx"] > _LONGEST_COPY:
            return self.run_natively()
        mirror.write(mirror["rdi"], bytes([mirror["sil"]]) * mirror["rdx"])
        return self._leave(mirror["rdi"])

    def _compare(self, is_text: bool, is_counted: bool, ignores_case: bool) -> None:
        mirror, ast = self._mirror, self._mirror.ast
        most = mirror["rdx"] if is_counted else _LONGEST_COMPARED + 1
        starts = mirror["rdi"], mirror["rsi"]
        sizes = [self._text_size(start, min(most, _LONGEST_COMPARED + 1)) if is_text else most for start in starts]
        if min(sizes) > _LONGEST_COMPARED:
            return self.run_natively()
        ours, theirs = (self._operand(start, min(most, min(sizes) + is_text)) for start in starts)
        result = ast.bv(0, 32)
        for one, other in reversed([*zip(*(self._nodes(side, ignores_case) for side in (ours, theirs)), strict=True)]):
            result = ast.ite(one == 0, ast.bv(0, 32), result) if is_text else result
            result = ast.ite(one == other, result, ast.zx(24, one) - ast.zx(24, other))
        self._leave(result.evaluate())
        if result.isSymbolized():
            expression = mirror.triton.newSymbolicExpression(ast.zx(32, result))
            mirror.triton.assignSymbolicExpressionToRegister(expression, mirror.triton.registers.rax)
            self._on_compare(mirror["rip"], *map(self._operand, starts, sizes))
        return None

    def _nodes(self, operand: Operand, ignores_case: bool) -> list[Node]:
        ast = self._mirror.ast
        nodes = [ast.bv(byte, 8) if symbol is None else symbol for byte, symbol in zip(*operand, strict=True)]
        if not ignores_case:
            return nodes
        return [ast.ite(ast.bvule(node - ord("A"), ast.bv(25, 8)), node | 0x20, node) for node in nodes]

    def _text_size(self, address: int, most: int) -> int:
        return next((size for size in range(most) if self._mirror.read(address + size, 1) == b"\0"), most)

    def _operand(self, address: int, size: int) -> Operand:
        return Operand(self._mirror.read(address, size), [*map(self._mirror.symbol_at, range(address, address + size))])

    def _leave(self, result: int) -> None:
        mirror = self._mirror
        mirror["rax"], mirror["rip"] = result, int.from_bytes(mirror.read(mirror["rsp"], 8), "little")
        mirror["rsp"] += 8
