"""Derives the messages of one case, which share their symbol tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, count, groupby
from random import Random

from fuzzproto.mutate.grammar.odds import Odds
from fuzzproto.mutate.grammar.relations import related
from fuzzproto.mutate.grammar.rules import (
    Choice,
    Derived,
    Grammar,
    Node,
    Range,
    Reference,
    Repetition,
    Rule,
    Series,
    Text,
)
from fuzzproto.session.model import Kind, Token, joined
from fuzzproto.session.numbers import DECIMAL

# Past any of these, only what is needed is added.
_DEEPEST, _LARGEST, _MOST_STEPS = 16, 2000, 1500
_LONG_RUN = 64
_TO_USE, _TO_DEFINE = 4.0, 3.0  # how a symbol table draws, when it has entries and when it has none
_KNOWN_NAME = 0.9
_OTHER_CASE = 0.03

_Piece = Token | bytes  # characters, which join into one token


@dataclass(slots=True)
class Symbol:
    data: bytes
    token: int  # in the message that defined it


class Deriver:
    def __init__(self, grammar: Grammar, odds: Odds, random: Random) -> None:
        self._grammar, self._odds, self._random = grammar, odds, random
        self._tables: dict[str, list[Symbol]] = {}
        self._taken: Counter[Node] = Counter()
        self.rules: set[str] = set()
        self._begin()

    def _begin(self) -> None:
        self.defined: list[Symbol] = []  # by the last message
        self._ids, self._size, self._steps = count(), 0, 0
        self._derived: dict[int, Derived] = {}

    def message(self, start: str, way: Sequence[Node] = ()) -> Token:
        """It follows the `way` to a node, if there is one."""
        self._begin()
        rule = self._grammar.rules[start]
        tree = self._token(self._rule(rule, 0, way), rule.name)
        return related(tree, self._derived) if self._derived else tree

    def _rule(self, rule: Rule, depth: int, way: Sequence[Node]) -> list[_Piece]:
        self.rules.update([rule.name] * bool(rule.line))
        known = self._tables.get(rule.uses)
        if derived := rule.derived:
            token = Token(next(self._ids), Kind.NUMBER, derived.codec.encode(0), codec=derived.codec, name=rule.name)
            self._derived[token.id] = derived
            return [token]
        if known and len(way) < 2 and self._random.random() < _KNOWN_NAME:
            pieces: list[_Piece] = [self._spent(max(self._random.choices(known, k=2), key=known.index).data)]
        else:
            pieces = self._expand(rule.body, depth + 1, way)
        is_plain = not rule.needs_token and (not rule.line or rule.body in self._odds.characters)
        if is_plain:
            return pieces
        token = self._token(pieces, rule.name)
        if rule.defines:
            token = self._leaf(joined([token]), rule.name)  # one piece, like its uses, so that they change alike
            self.defined.append(Symbol(token.data, token.id))
            self._tables.setdefault(rule.defines, []).append(self.defined[-1])
        return [replace(token, frozen=True) if rule.frozen else token]

    def _expand(self, node: Node, depth: int, way: Sequence[Node]) -> list[_Piece]:
        way = way[1:] if way and way[0] is node else ()
        self._steps += 1
        is_spent = depth > _DEEPEST or self._size > _LARGEST or self._steps > _MOST_STEPS
        match node:
            case Text():
                data = self._spent(self._grammar.encoded(node.points))
                data = data.swapcase() if node.any_case and self._random.random() < _OTHER_CASE else data
                return [data] if len(node.points) == 1 else [self._leaf(data)]
            case Range():
                return [self._spent(self._grammar.encoded((self._character(node),)))]
            case Reference():
                return self._rule(self._grammar.rules[node.name], depth, way)
            case Series():
                return [piece for item in node.items for piece in self._expand(item, depth, way)]
            case Choice():
                return self._expand(way[0] if way else self._choose(node, is_spent), depth, way)
            case Repetition():
                return self._repeat(node, depth, way, is_spent)

    def _repeat(self, node: Repetition, depth: int, way: Sequence[Node], is_spent: bool) -> list[_Piece]:
        pieces: list[_Piece] = []
        least, is_run = max(node.least, bool(way)), node.item in self._odds.characters
        for number in range(least if is_spent else max(least, self._times(node, is_run))):
            if number >= least and (self._size > _LARGEST or self._steps > _MOST_STEPS):
                break
            element = self._expand(node.item, depth, () if number else way)
            pieces += element if is_run or len(element) < 2 else [self._token(element, "")]
        return pieces

    def _times(self, node: Repetition, is_run: bool) -> int:
        pull, times = self._draw(node.item) * (1 + 2 * is_run) if node.most else 0, node.least
        if pull and self._random.random() < 0.02:
            return int(min(node.most, times + _LONG_RUN * (4 if is_run else 1)))
        while times < node.most and self._random.random() < min(pull / (pull + 1), 0.8 if times else 1):
            times += 1
        return times

    def _choose(self, node: Choice, is_spent: bool) -> Node:
        """An alternative is less likely each time that this case has taken it."""
        if len(node.items) == 1:
            return node.items[0]
        costs, characters = self._grammar.costs, node in self._odds.characters
        weights = [
            weight * self._draw(item) * (_breadth(item) if characters else 1 / (1 + self._taken[item]))
            for item, weight in zip(node.items, node.weights, strict=True)
        ]
        if (is_spent and not characters) or not any(weights):
            return min(list(compress(node.items, weights)) or node.items, key=costs.__getitem__)
        (chosen,) = self._random.choices(node.items, weights)
        self._taken[chosen] += 1
        return chosen

    def _draw(self, node: Node) -> float:
        factor = 1.0
        for role, table in self._odds.tables[node]:
            if (role == "uses") == (table in self._tables):
                factor = max(factor, _TO_USE if role == "uses" else _TO_DEFINE)
        return self._odds.pull[node] * factor

    def _character(self, node: Range) -> int:
        """Mostly from the start of a wide range, and never half of a surrogate pair."""
        random = self._random
        high = node.high if random.random() < 0.1 else min(node.high, max(node.low + 0x20, 0x7E))
        point = random.randint(node.low, node.high if node.high <= 0xFF else high)
        return node.low if 0xD800 <= point <= 0xDFFF else point

    def _spent(self, data: bytes) -> bytes:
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
    return min(26, node.high - node.low + 1) if isinstance(node, Range) else 1 if isinstance(node, Text) else 10
