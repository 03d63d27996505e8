"""A grammar's rules, and what follows from their shape."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from fuzzproto.session.model import Kind
from fuzzproto.session.numbers import DECIMAL, Codec

DEEPEST, LARGEST = 60, 30_000  # of a least derivation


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
    holders: frozenset[str] = frozenset()  # the rules that can come to the source


@dataclass(eq=False, slots=True)
class Rule:
    name: str
    line: int  # zero for a core rule
    body: Choice
    weight: float = 1.0
    defines: str = ""  # a symbol table
    uses: str = ""
    derived: Derived | None = None
    frozen: bool = False
    is_source: bool = False  # of a derived rule

    @property
    def needs_token(self) -> bool:
        return bool(self.defines or self.uses or self.derived or self.frozen or self.is_source)


@dataclass(slots=True)
class Grammar:
    origin: str
    rules: Mapping[str, Rule]  # by their names in lower case, in the file's order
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
                return _limited(max(depth for depth, _ in inner), sum(size for _, size in inner))
            case Choice():
                return min(inner)
            case Repetition():
                return _limited(inner[0][0], max(1, inner[0][1]) * node.least) if node.least else (0, 0)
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

    def leading_to(self, name: str) -> frozenset[str]:
        """The other rules that can come to this one."""
        users: dict[str, set[str]] = {}
        for user, rule in self.rules.items():
            for node in walk(rule.body):
                if isinstance(node, Reference):
                    users.setdefault(node.name, set()).add(user)
        found: set[str] = set()
        new = {name}
        while new := {user for each in new for user in users.get(each, ())} - found:
            found |= new
        return frozenset(found)

    def encoded(self, points: tuple[int, ...]) -> bytes:
        return "".join(map(chr, points)).encode("utf-8" if self.is_unicode else "latin-1", "replace")


def _limited(depth: float, size: float) -> tuple[float, float]:
    """What is too large counts as too deep, so that any other alternative is cheaper."""
    return max(depth, DEEPEST + 1) if size > LARGEST else depth, size


def _children(node: Node) -> list[Node]:
    if isinstance(node, Repetition):
        return [node.item] if node.most else []
    return node.items if isinstance(node, Series | Choice) else []


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in _children(node):
        yield from walk(child)
