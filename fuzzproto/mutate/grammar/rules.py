"""A grammar's rules, and what follows from their shape."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fuzzproto.session.model import Kind
from fuzzproto.session.numbers import DECIMAL, Codec

MAX_DEPTH, MAX_SIZE = 60, 30_000  # of a rule's smallest derivation


@dataclass(eq=False, slots=True)
class Terminal:
    points: tuple[int, ...]
    any_case: bool = False


@dataclass(eq=False, slots=True)
class CharacterRange:
    low: int
    high: int


@dataclass(eq=False, slots=True)
class RuleReference:
    name: str  # in lower case; prose keeps its angle brackets
    line: int


@dataclass(eq=False, slots=True)
class Concatenation:
    items: list["Node"]


@dataclass(eq=False, slots=True)
class Alternation:
    items: list["Node"]
    weights: list[float]


@dataclass(eq=False, slots=True)
class Repetition:
    item: "Node"
    least: int
    most: float


Node = Terminal | CharacterRange | RuleReference | Concatenation | Alternation | Repetition


@dataclass(frozen=True, slots=True)
class DerivedRule:
    """Says that a rule is a length, count or checksum of another."""

    kind: Kind
    source: str  # a rule
    codec: Codec = DECIMAL
    algorithm: str = ""
    holders: frozenset[str] = frozenset()  # the rules that can reach the source


@dataclass(eq=False, slots=True)
class Rule:
    name: str
    line: int  # zero for a core rule
    body: Alternation
    weight: float = 1.0
    defines: str = ""  # a symbol table
    uses: str = ""
    derived: DerivedRule | None = None
    frozen: bool = False
    is_source: bool = False  # of a derived rule

    @property
    def needs_token(self) -> bool:
        return bool(self.defines or self.uses or self.derived or self.frozen or self.is_source)


class DerivationCost(NamedTuple):
    """The depth and size of a node's smallest derivation."""

    depth: float
    size: float


_ENDLESS = DerivationCost(math.inf, math.inf)


@dataclass(slots=True)
class Grammar:
    origin: str
    rules: Mapping[str, Rule]  # by their names in lower case, in the file's order
    costs: dict[Node, DerivationCost] = field(default_factory=dict)
    is_unicode: bool = False

    def __post_init__(self) -> None:
        nodes = [node for rule in self.rules.values() for node in walk(rule.body)]
        self.is_unicode = any(
            max(node.points if isinstance(node, Terminal) else [node.high], default=0) > 0xFF
            for node in nodes
            if isinstance(node, Terminal | CharacterRange)
        )
        self.costs = dict.fromkeys(nodes, _ENDLESS)
        while better := {node: cost for node in nodes[::-1] if (cost := self._cost(node)) < self.costs[node]}:
            self.costs.update(better)

    def _cost(self, node: Node) -> DerivationCost:
        inner = [self.costs[each] for each in self.successors(node)]
        match node:
            case RuleReference():
                return DerivationCost(inner[0].depth + 1, inner[0].size) if inner else _ENDLESS
            case Concatenation():
                return _limited(max(depth for depth, _ in inner), sum(size for _, size in inner))
            case Alternation():
                return min(inner)
            case Repetition():
                return (
                    _limited(inner[0].depth, max(1, inner[0].size) * node.least) if node.least else DerivationCost(0, 0)
                )
        return DerivationCost(0, len(node.points) if isinstance(node, Terminal) else 1)

    def successors(self, node: Node) -> list[Node]:
        if isinstance(node, RuleReference):
            return [self.rules[node.name].body] if node.name in self.rules else []
        return _children(node)

    def predecessors(self, start: str) -> dict[Node, Node | None]:
        """Every node that a rule can reach, nearest first, with the one before it."""
        before: dict[Node, Node | None] = {self.rules[start].body: None}
        for node in (queue := list(before)):
            for each in self.successors(node):
                if each not in before:
                    before[each] = node
                    queue.append(each)
        return before

    def reached(self, start: str) -> list[Rule]:
        """The file's own rules that this one can reach."""
        predecessors = self.predecessors(start)
        return [rule for rule in self.rules.values() if rule.line and rule.body in predecessors]

    def leading_to(self, name: str) -> frozenset[str]:
        """The other rules that can reach this one."""
        users: dict[str, set[str]] = {}
        for user, rule in self.rules.items():
            for node in walk(rule.body):
                if isinstance(node, RuleReference):
                    users.setdefault(node.name, set()).add(user)
        found: set[str] = set()
        new = {name}
        while new := {user for each in new for user in users.get(each, ())} - found:
            found |= new
        return frozenset(found)

    def encoded(self, points: tuple[int, ...]) -> bytes:
        return "".join(map(chr, points)).encode("utf-8" if self.is_unicode else "latin-1", "replace")


def _limited(depth: float, size: float) -> DerivationCost:
    """What is too large counts as too deep, so that any other alternative is cheaper."""
    return DerivationCost(max(depth, MAX_DEPTH + 1) if size > MAX_SIZE else depth, size)


def _children(node: Node) -> list[Node]:
    if isinstance(node, Repetition):
        return [node.item] if node.most else []
    return node.items if isinstance(node, Concatenation | Alternation) else []


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in _children(node):
        yield from walk(child)
