"""Derives the messages of one case, which share their symbol tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, count, groupby
from random import Random

from fuzzproto.mutate.grammar.derived_tokens import with_derived_tokens
from fuzzproto.mutate.grammar.rules import (
    Alternation,
    CharacterRange,
    Concatenation,
    DerivedRule,
    Grammar,
    Node,
    Repetition,
    Rule,
    RuleReference,
    Terminal,
)
from fuzzproto.mutate.grammar.weights import ProductionWeights
from fuzzproto.session.model import Kind, Token, joined
from fuzzproto.session.numbers import DECIMAL

# Past any of these budgets, a derivation adds only what the grammar requires.
_DEPTH_BUDGET, _SIZE_BUDGET, _STEP_BUDGET = 16, 2000, 1500
_LONG_RUN = 64
_TO_USE, _TO_DEFINE = 4.0, 3.0  # boosts for using a table that has entries, and for filling an empty one
_KNOWN_NAME = 0.9
_OTHER_CASE = 0.03

_Piece = Token | bytes  # characters, which join into one token


@dataclass(slots=True)
class Symbol:
    data: bytes
    token: int  # in the message that defined it


class Deriver:
    def __init__(self, grammar: Grammar, production_weights: ProductionWeights, random: Random) -> None:
        self._grammar, self._weights, self._random = grammar, production_weights, random
        self._tables: dict[str, list[Symbol]] = {}
        self._taken: Counter[Node] = Counter()
        self.rules: set[str] = set()
        self._begin()

    def _begin(self) -> None:
        self.defined: list[Symbol] = []  # by the last message
        self._ids, self._size, self._steps = count(), 0, 0
        self._derived: dict[int, DerivedRule] = {}

    def message(self, start: str, path: Sequence[Node] = ()) -> Token:
        """Derives one message from the rule `start`. With a `path`, the derivation goes through those nodes."""
        self._begin()
        rule = self._grammar.rules[start]
        tree = self._token(self._rule(rule, 0, path), rule.name)
        return with_derived_tokens(tree, self._derived) if self._derived else tree

    def _rule(self, rule: Rule, depth: int, path: Sequence[Node]) -> list[_Piece]:
        if rule.line:
            self.rules.add(rule.name)
        known = self._tables.get(rule.uses)
        if derived := rule.derived:
            token = Token(next(self._ids), Kind.NUMBER, derived.codec.encode(0), codec=derived.codec, name=rule.name)
            self._derived[token.id] = derived
            return [token]
        if known and len(path) < 2 and self._random.random() < _KNOWN_NAME:
            pieces: list[_Piece] = [self._counted(max(self._random.choices(known, k=2), key=known.index).data)]
        else:
            pieces = self._expand(rule.body, depth + 1, path)
        is_plain = not rule.needs_token and (not rule.line or rule.body in self._weights.characters)
        if is_plain:
            return pieces
        token = self._token(pieces, rule.name)
        if rule.defines:
            token = self._leaf(joined([token]), rule.name)  # one piece, like its uses, so that they change alike
            self.defined.append(Symbol(token.data, token.id))
            self._tables.setdefault(rule.defines, []).append(self.defined[-1])
        return [replace(token, frozen=True) if rule.frozen else token]

    def _expand(self, node: Node, depth: int, path: Sequence[Node]) -> list[_Piece]:
        path = path[1:] if path and path[0] is node else ()
        self._steps += 1
        is_over_budget = depth > _DEPTH_BUDGET or self._size > _SIZE_BUDGET or self._steps > _STEP_BUDGET
        match node:
            case Terminal():
                data = self._counted(self._grammar.encoded(node.points))
                data = data.swapcase() if node.any_case and self._random.random() < _OTHER_CASE else data
                return [data] if len(node.points) == 1 else [self._leaf(data)]
            case CharacterRange():
                return [self._counted(self._grammar.encoded((self._character(node),)))]
            case RuleReference():
                return self._rule(self._grammar.rules[node.name], depth, path)
            case Concatenation():
                return [piece for item in node.items for piece in self._expand(item, depth, path)]
            case Alternation():
                return self._expand(path[0] if path else self._choose(node, is_over_budget), depth, path)
            case Repetition():
                return self._repeat(node, depth, path, is_over_budget)

    def _repeat(self, node: Repetition, depth: int, path: Sequence[Node], is_over_budget: bool) -> list[_Piece]:
        pieces: list[_Piece] = []
        least, is_run = max(node.least, 1 if path else 0), node.item in self._weights.characters
        for number in range(least if is_over_budget else max(least, self._times(node, is_run))):
            if number >= least and (self._size > _SIZE_BUDGET or self._steps > _STEP_BUDGET):
                break
            element = self._expand(node.item, depth, () if number else path)
            pieces += element if is_run or len(element) < 2 else [self._token(element, "")]
        return pieces

    def _times(self, node: Repetition, is_run: bool) -> int:
        weight, times = self._current_weight(node.item) * (3 if is_run else 1) if node.most else 0, node.least
        if weight and self._random.random() < 0.02:
            return int(min(node.most, times + _LONG_RUN * (4 if is_run else 1)))
        while times < node.most and self._random.random() < min(weight / (weight + 1), 0.8 if times else 1):
            times += 1
        return times

    def _choose(self, node: Alternation, is_over_budget: bool) -> Node:
        """An alternative is less likely each time that this case has taken it."""
        if len(node.items) == 1:
            return node.items[0]
        costs, characters = self._grammar.costs, node in self._weights.characters
        weights = [
            weight * self._current_weight(item) * (_breadth(item) if characters else 1 / (1 + self._taken[item]))
            for item, weight in zip(node.items, node.weights, strict=True)
        ]
        if (is_over_budget and not characters) or not any(weights):
            return min(list(compress(node.items, weights)) or node.items, key=costs.__getitem__)
        (chosen,) = self._random.choices(node.items, weights)
        self._taken[chosen] += 1
        return chosen

    def _current_weight(self, node: Node) -> float:
        factor = 1.0
        for role, table in self._weights.tables[node]:
            if (role == "uses") == (table in self._tables):
                factor = max(factor, _TO_USE if role == "uses" else _TO_DEFINE)
        return self._weights.weight_of[node] * factor

    def _character(self, node: CharacterRange) -> int:
        """Mostly from the start of a wide range, and never half of a surrogate pair."""
        random = self._random
        high = node.high if random.random() < 0.1 else min(node.high, max(node.low + 0x20, 0x7E))
        point = random.randint(node.low, node.high if node.high <= 0xFF else high)
        return node.low if 0xD800 <= point <= 0xDFFF else point

    def _counted(self, data: bytes) -> bytes:
        self._size += len(data)
        return data

    def _token(self, pieces: Sequence[_Piece], name: str) -> Token:
        tokens: list[Token] = []
        for is_text, run in groupby(pieces, key=lambda piece: isinstance(piece, bytes)):
            own = list(run)
            text = b"".join(piece for piece in own if isinstance(piece, bytes))
            if is_text and len(own) == len(pieces):
                return self._leaf(text, name)
            tokens += [self._leaf(text)] if is_text else [piece for piece in own if isinstance(piece, Token)]
        return (
            Token(next(self._ids), Kind.GROUP, children=tuple(tokens), name=name) if tokens else self._leaf(b"", name)
        )

    def _leaf(self, data: bytes, name: str = "") -> Token:
        if data.isdigit() and len(data) < 20:
            return Token(next(self._ids), Kind.NUMBER, data, codec=DECIMAL, name=name)
        is_delimiter = 0 < len(data) <= 2 and data.isascii() and not any(chr(byte).isalnum() for byte in data)
        is_text = self._grammar.is_unicode or data.isascii()
        return Token(
            next(self._ids), Kind.DELIMITER if is_delimiter else Kind.STRING if is_text else Kind.BLOB, data, name=name
        )


def _breadth(node: Node) -> int:
    """Among characters, a range or a class of them counts for more than a single one."""
    return (
        min(26, node.high - node.low + 1)
        if isinstance(node, CharacterRange)
        else 1
        if isinstance(node, Terminal)
        else 10
    )
