"""Tells whether bytes fit a rule.

A set of offsets is one integer, so a node is tried at all of them at once, and an ambiguous grammar costs little.
"""

from fuzzproto.mutate.grammar.rules import (
    Alternation,
    CharacterRange,
    Concatenation,
    Grammar,
    Node,
    Repetition,
    RuleReference,
    Terminal,
)


class OutOfSteps(Exception):
    pass


class Matcher:
    """All calls share one budget of steps. A time limit would give different results on different machines."""

    def __init__(self, grammar: Grammar, steps: int) -> None:
        self._grammar, self._steps = grammar, steps

    def fits(self, rule: str, data: bytes) -> bool:
        try:
            text = data.decode("utf-8" if self._grammar.is_unicode else "latin-1")
        except UnicodeError:
            return False
        self._offsets: dict[int, int] = {}  # of each character
        for at, character in enumerate(text):
            self._offsets[ord(character)] = self._offsets.get(ord(character), 0) | 1 << at
        self._ends: dict[tuple[str, int], int] = {}
        while True:  # a rule that begins with itself gets further with each pass
            self._tried: set[tuple[str, int]] = set()
            before = self._ends.copy()
            try:
                is_whole = self._after(RuleReference(rule, 0), 1) >> len(text)
            except RecursionError:
                return False
            if is_whole or before == self._ends:
                return bool(is_whole)

    def _after(self, node: Node, starts: int) -> int:
        if not starts:
            return 0
        self._steps -= 1
        if self._steps < 0:
            raise OutOfSteps
        ends = 0
        match node:
            case Terminal():
                for point in node.points:
                    other = ord(chr(point).swapcase()) if node.any_case else point
                    starts = (starts & (self._offsets.get(point, 0) | self._offsets.get(other, 0))) << 1
                return starts
            case CharacterRange():
                return (starts & sum(at for point, at in self._offsets.items() if node.low <= point <= node.high)) << 1
            case Concatenation():
                for item in node.items:
                    starts = self._after(item, starts)
                return starts
            case Alternation():
                for item in node.items:
                    ends |= self._after(item, starts)
                return ends
            case RuleReference():
                if (key := (node.name, starts)) not in self._tried:
                    self._tried.add(key)
                    self._ends[key] = self._after(self._grammar.rules[node.name].body, starts)
                return self._ends.get(key, 0)
            case Repetition():
                times = 0
                while starts and times <= node.most:
                    if times >= node.least:
                        ends |= starts
                    starts, times = self._after(node.item, starts) & ~ends if times < node.most else 0, times + 1
                return ends
