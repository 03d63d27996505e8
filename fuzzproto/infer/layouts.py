"""Turns a model's messages into sessions, by watching construct parse them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import construct

from fuzzproto.extend.model import Message, Model
from fuzzproto.infer.revise import with_tokens
from fuzzproto.session.model import Echo, Kind, Leg, Length, Session, Side, Token, Transport, joined, walk
from fuzzproto.session.numbers import DECIMAL, Codec

_TEXT = re.compile(rb"[\t\r\n -~]+")
_WORD = re.compile(rb"(?P<number>[0-9]+\b)|(?P<string>\w[\w-]*)|(?P<delimiter>\r?\n|[^\w\r\n]+|\r)")
_GROUPS = (construct.Struct, construct.Sequence, construct.Array, construct.GreedyRange)


def model_sessions(model: Model, side: Side) -> list[Session]:
    return [_session(model, messages) for messages in model.conversations(side.value)]


def _session(model: Model, messages: Sequence[Message]) -> Session:
    ends = {"client": f"client:{model.client_port or 0}", "server": f"server:{model.port}"}
    legs: list[Leg] = []
    for message in messages:
        data = message.layout.build(message.value)
        (whole,) = _Builder(message, data).tokens(_parsed(message.layout, data), "")
        sender = Side(message.sender)
        leg = Leg(sender, whole.children or (whole,), ends[sender], ends[sender.other], name=message.kind)
        legs.append(_related(leg, message, legs))
    return Session(Transport(model.transport), tuple(legs), **ends)


@dataclass(slots=True)
class _Node:
    layout: Any
    start: int
    end: int = 0
    children: list["_Node"] = field(default_factory=list)


def _parsed(layout: Any, data: bytes) -> _Node:
    """construct has no hook that gives offsets, but every step of a parse passes through this one method."""
    base: Any = construct.Construct
    parse, path = base._parsereport, [_Node(None, 0)]

    def watched(self: Any, stream: Any, *context: Any) -> Any:
        path.append(_Node(self, stream.tell()))
        try:
            value = parse(self, stream, *context)
        finally:
            node = path.pop()
        node.end = stream.tell()
        path[-1].children.append(node)
        return value

    base._parsereport = watched
    try:
        layout.parse(data)
    finally:
        base._parsereport = parse
    return path[0].children[0]


class _Builder:
    def __init__(self, message: Message, data: bytes) -> None:
        self._message, self._data, self._ids = message, data, count()

    def tokens(self, node: _Node, name: str) -> list[Token]:
        """`name` is that of the nearest named field around the node."""
        layout, data = node.layout, self._data[node.start : node.end]
        if isinstance(layout, construct.Renamed) and layout.name:
            *before, own = self.tokens(node.children[0], layout.name)
            return [*before, self._named(own, layout.name)]
        if isinstance(layout, construct.Prefixed):
            (length,) = self.tokens(node.children[0], f"{name} length")
            content = self._one(self.tokens(node.children[1], name), name)
            rule = Length(content.id, content.id, len(length.data) * layout.includelength)
            return [replace(length, kind=Kind.LENGTH, rule=rule), content]
        if not node.children:
            return [self._leaf(data, _codec(layout), name)]
        tokens = [token for child in node.children for token in self.tokens(child, name)]
        if padding := self._data[node.children[-1].end : node.end]:
            tokens.append(Token(next(self._ids), Kind.BLOB, padding, name=f"{name} padding"))
        return [self._one(tokens, name)] if padding or isinstance(layout, _GROUPS) else tokens

    def _named(self, token: Token, name: str) -> Token:
        message = self._message
        weight, choices = message.weights.get(name, token.weight), tuple(message.choices.get(name, token.dictionary))
        return replace(token, weight=weight, dictionary=choices, frozen=token.frozen or name in message.frozen)

    def _one(self, tokens: list[Token], name: str) -> Token:
        return tokens[0] if len(tokens) == 1 else Token(next(self._ids), Kind.GROUP, children=tuple(tokens), name=name)

    def _leaf(self, data: bytes, codec: Codec | None, name: str) -> Token:
        if codec or not _TEXT.fullmatch(data):
            return Token(next(self._ids), Kind.NUMBER if codec else Kind.BLOB, data, codec=codec, name=name)
        return self._one(list(self._words(data, name)), name)

    def _words(self, text: bytes, name: str) -> Iterator[Token]:
        for word in _WORD.finditer(text):
            kind = Kind(word.lastgroup or "")
            yield Token(next(self._ids), kind, word[0], codec=DECIMAL if kind is Kind.NUMBER else None, name=name)


def _codec(layout: Any) -> Codec | None:
    if isinstance(layout, construct.FormatField) and layout.fmtstr[1] in "BHILQbhilq":
        return Codec("le" if layout.fmtstr[0] == "<" and layout.length > 1 else "be", layout.length)
    return Codec("varint") if layout is construct.VarInt else None


def _related(leg: Leg, message: Message, earlier: Sequence[Leg]) -> Leg:
    order = list(walk(leg.tokens))
    theirs = [
        (at, token) for at, old in enumerate(earlier) if old.sender is not leg.sender for token in walk(old.tokens)
    ]

    def relate(leaf: Token) -> Token:
        if leaf.name in message.echoes:
            at, source = next(each for each in theirs if each[1].name == message.echoes[leaf.name])
            return replace(leaf, kind=Kind.ECHO, rule=Echo(at, source.id))
        if leaf.name in message.lengths:
            counted = next(token for token in order[order.index(leaf) :] if token.name == message.lengths[leaf.name])
            codec = DECIMAL if leaf.data == DECIMAL.encode(len(joined([counted]))) else Codec("hex")
            return replace(leaf, kind=Kind.LENGTH, codec=codec, rule=Length(counted.id, counted.id))
        return leaf

    return with_tokens(leg, relate)
