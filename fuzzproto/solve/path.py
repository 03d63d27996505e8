"""The path of a case through the target: the branch conditions that held, and the words that it was compared with."""

from collections import Counter
from typing import NamedTuple

from fuzzproto.process.supervisor_client import CodeOffset
from fuzzproto.solve.emulator_state import Node
from fuzzproto.solve.frontier import Goal
from fuzzproto.solve.libc_models import Operand
from fuzzproto.solve.symbolic_input import Replacements
from fuzzproto.solve.symbolize_reads import InputSymbols

_MOST_ITERATIONS = 256  # of one loop
_DEEPEST = 10_000  # levels of a condition


class PathBranch(NamedTuple):
    condition: Node  # as it held
    offsets: frozenset[int]  # of the bytes that it depends on
    other_side: Goal | None


class SymbolicPath:
    def __init__(self, symbols: InputSymbols) -> None:
        self.symbols = symbols
        self.branches: list[PathBranch] = []
        self.words: dict[Goal, Replacements] = {}  # each with the replacements that write it into the input
        self.taken: set[Goal] = set()
        self._iterations: Counter[CodeOffset] = Counter()

    def add_branch(self, site: CodeOffset, condition: Node, side: CodeOffset, other_side: CodeOffset | None) -> None:
        """Records a branch. One that tests a computed byte, such as a checksum, is left out: rendering satisfies it."""
        self.taken.add(Goal(site, side))
        self._iterations[site] += 1
        if self._iterations[site] <= _MOST_ITERATIONS and condition.getLevel() <= _DEEPEST:
            offsets = self.symbols.offsets_in(condition)
            if offsets and offsets.isdisjoint(self.symbols.symbolic_input.computed):
                self.branches.append(PathBranch(condition, offsets, other_side and Goal(site, other_side)))

    def add_comparison(self, site: CodeOffset, *operands: Operand) -> None:
        """Records a comparison with a constant word.

        A solver cannot resize a value, so the word is substituted whole.
        """
        word, value = sorted(operands, key=lambda operand: sum(symbol is not None for symbol in operand.symbols))
        if not word.data or any(symbol is not None for symbol in word.symbols):
            return
        if word.data == value.data:
            self.taken.add(Goal(site, word.data))
            return
        sources = [self.symbols.offsets_in(symbol) for symbol in value.symbols if symbol is not None]
        offsets = [offset for source in sources for offset in source]
        if sources and len(offsets) == len(sources) and value.symbols[0] is not None:
            replacements = dict.fromkeys(offsets, b"")
            replacements |= {offset: bytes([byte]) for offset, byte in zip(offsets, word.data, strict=False)}
            replacements[offsets[-1]] += word.data[len(offsets) :]
            if self.symbols.symbolic_input.computed.isdisjoint(offsets):
                self.words.setdefault(Goal(site, word.data), replacements)
