"""What a case has met on its way through the target: the conditions that held, and the words that it was tested for."""

from collections import Counter
from typing import NamedTuple

from fuzzproto.process.supervised import CodeOffset
from fuzzproto.solve.frontier import Goal
from fuzzproto.solve.library import Operand
from fuzzproto.solve.mirror import Node
from fuzzproto.solve.subject import Replacements
from fuzzproto.solve.symbols import Symbols

_MOST_TURNS = 256  # of one loop
_DEEPEST = 10_000  # levels of a condition


class Branch(NamedTuple):
    condition: Node  # as it held
    offsets: frozenset[int]  # of the bytes that it depends on
    other_side: Goal | None


class Path:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.branches: list[Branch] = []
        self.words: dict[Goal, Replacements] = {}  # each with what puts it in the place of the bytes compared
        self.taken: set[Goal] = set()
        self._turns: Counter[CodeOffset] = Counter()

    def add_branch(self, site: CodeOffset, condition: Node, side: CodeOffset, other_side: CodeOffset | None) -> None:
        """A test of a sealed byte is left out, since rendering makes it come out the same way again."""
        self.taken.add(Goal(site, side))
        self._turns[site] += 1
        if self._turns[site] <= _MOST_TURNS and condition.getLevel() <= _DEEPEST:
            offsets = self.symbols.offsets_in(condition)
            if offsets and offsets.isdisjoint(self.symbols.subject.sealed):
                self.branches.append(Branch(condition, offsets, other_side and Goal(site, other_side)))

    def add_comparison(self, site: CodeOffset, *operands: Operand) -> None:
        """A solver keeps the size of a value, so a word of another size has to be put in whole."""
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
            if self.symbols.subject.sealed.isdisjoint(offsets):
                self.words.setdefault(Goal(site, word.data), replacements)
