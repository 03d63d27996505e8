"""A grammar's rules, and what follows from their shape."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from fuzzproto.session.model import Kind
from fuzzproto.session.numbers import DECIMAL, Codec


@dataclass(eq=False, slots=True)
class Text:
    points: tuple[int, ...]
    any_case: bool = False


@dataclass(eq=False, slots=True)
class Range:
    low: int
    high: int


@dataclass(eq=False, slots=True)
class Reference:
    name: str  # in lower case; prose keeps its angle brackets
    line: int


@dataclass(eq=False, slots=True)
class Series:
    items: list["Node"]


@dataclass(eq=False, slots=True)
class Choice:
    items: list["Node"]
    weights: list[float]


@dataclass(eq=False, slots=True)
class Repetition:
    item: "Node"
    least: int
    most: float


Node = Text | Range | Reference | Series | Choice | Repetition


@dataclass(frozen=True, slots=True)
class Derived:
    kind: Kind
    source: str  # a rule
    codec: Codec = DECIMAL
    algorithm: str = ""


@dataclass(eq=False, slots=True)
class Rule:
    name: str
    line: int  # zero for a core rule
    body: Choice
    weight: float = 1.0
    defines: str = ""  # a symbol table
    uses: str = ""
    derived: Derived | None = None


@dataclass(slots=True)
class Grammar:
    origin: str
    rules: Mapping[str, Rule]  # by their names in lower case, in the file's order
    plain: str  # the same as strict ABNF
    costs: dict[Node, tuple[float, float]] = field(default_factory=dict)  # the depth and size of the least derivation
    is_unicode: bool = False

    def __post_init__(self) -> None:
        nodes = [node for rule in self.rules.values() for node in walk(rule.body)]
        self.is_unicode = any(
            max(node.points if isinstance(node, Text) else [node.high], default=0) > 0xFF
            for node in nodes
            if isinstance(node, Text | Range)
        )
        self.costs = dict.fromkeys(nodes, (math.inf, math.inf))
        while better := {node: cost for node in nodes[::-1] if (cost := self._cost(node)) < self.costs[node]}:
            self.costs.update(better)

    def _cost(self, node: Node) -> tuple[float, float]:
        inner = [self.costs[each] for each in self.beneath(node)]
        match node:
            case Reference():
                return (inner[0][0] + 1, inner[0][1]) if inner else (math.inf, math.inf)
            case Series():
                return max(depth for depth, _ in inner), sum(size for _, size in inner)
            case Choice():
                return min(inner)
            case Repetition():
                return (inner[0][0], max(1, inner[0][1]) * node.least) if node.least else (0, 0)
        return 0, len(node.points) if isinstance(node, Text) else 1

    def beneath(self, node: Node) -> list[Node]:
        if isinstance(node, Reference):
            return [self.rules[node.name].body] if node.name in self.rules else []
        return _children(node)

    def routes(self, start: str) -> dict[Node, Node | None]:
        """Every node that a rule can come to, nearest first, with the one before it."""
        before: dict[Node, Node | None] = {self.rules[start].body: None}
        for node in (queue := list(before)):
            for each in self.beneath(node):
                if each not in before:
                    before[each] = node
                    queue.append(each)
        return before

    def reached(self, start: str) -> list[Rule]:
        """The file's own rules that this one can come to."""
        routes = self.routes(start)
        return [rule for rule in self.rules.values() if rule.line and rule.body in routes]

    def encoded(self, points: tuple[int, ...]) -> bytes:
        return "".join(map(chr, points)).encode("utf-8" if self.is_unicode else "latin-1", "replace")


def _children(node: Node) -> list[Node]:
    if isinstance(node, Repetition):
        return [node.item] if node.most else []
    return node.items if isinstance(node, Series | Choice) else []


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in _children(node):
        yield from walk(child)
