"""Nests fields, which are ranges of a message's bytes, into a tree of tokens."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from fuzzproto.session.model import Count, Kind, Length, Padding, Rule, Span, Token, walk
from fuzzproto.session.numbers import Codec

_MAX_DEPTH = 24


class FieldRange(NamedTuple):
    """A range of a message's bytes that will become a token.

    Its rule's `first` and `last` are byte offsets, not token ids: the start and the end of what it covers.
    """

    start: int
    end: int
    kind: Kind
    codec: Codec | None = None
    rule: Rule | None = None
    name: str = ""
    origin: Token | None = None  # the token that it already was, whose id and settings it keeps
    typed: str = ""
    encoding: str = ""  # of a group, which is a leaf here; its plain form is a layer of its own
    is_counted: bool = False  # for empty padding: whether a length of the same range counts it too

    @property
    def bounds(self) -> tuple[int, int]:
        return self.start, self.end

    def shifted(self, by: int) -> "FieldRange":
        rule = self.rule
        rule = replace(rule, first=rule.first + by, last=rule.last + by) if isinstance(rule, Span) else rule
        return self._replace(start=self.start + by, end=self.end + by, rule=rule)


Bounds = tuple[int, int]


def build_tree(
    data: bytes, fields: Iterable[FieldRange], first_id: int, layers: Mapping[Bounds, Bounds]
) -> tuple[Token, ...]:
    """Builds the tokens. The leaves must cover the message without gaps or overlaps, and the groups must nest.

    `layers` says where in the data the plain form of each encoded group stands.
    """
    ordered = sorted(fields, key=lambda item: (item.start, item.end > item.start, -item.end))
    tokens = _TreeBuilder(data, ordered, first_id, layers).tokens()
    return _without_wrong_counts(tokens) if any(type(item.rule) is Count for item in ordered) else tokens


def nested(groups: list[FieldRange]) -> list[FieldRange]:
    """Of two groups that cross, keeps the one that is listed first."""
    kept: dict[int, FieldRange] = {}
    path: list[int] = []
    for rank, group in sorted(enumerate(groups), key=lambda item: (item[1].start, -item[1].end)):
        while path and (kept[path[-1]].end <= group.start or (kept[path[-1]].end < group.end and path[-1] > rank)):
            if kept[outer := path.pop()].end > group.start:
                del kept[outer]
        fits = not path or (group.end <= kept[path[-1]].end and group.bounds != kept[path[-1]].bounds)
        if fits and group.start < group.end and len(path) < _MAX_DEPTH:
            kept[rank] = group
            path.append(rank)
    return list(kept.values())


class _TreeNode(NamedTuple):
    id: int
    field: FieldRange
    children: list["_TreeNode"]


class _TreeBuilder:
    """Nests fields that are in wire order, and turns the offsets in their rules into ids."""

    def __init__(self, data: bytes, fields: list[FieldRange], first_id: int, layers: Mapping[Bounds, Bounds]) -> None:
        self._data = data
        self._root = _TreeNode(-1, FieldRange(0, len(data) + 1, Kind.GROUP), [])
        self._starting: dict[int, list[_TreeNode]] = {}  # outermost first
        self._ending: dict[int, list[_TreeNode]] = {}
        self._empty_padding: dict[int, _TreeNode] = {}
        path, ids = [self._root], count(first_id)
        for item in fields:
            while item.end > path[-1].field.end:
                path.pop()
            node = _TreeNode(item.origin.id if item.origin else next(ids), item, [])
            if isinstance(item.rule, Padding) and item.start == item.end:
                while path[-1].field.end == item.end and path[-1].field.start >= item.rule.first:
                    path.pop()  # it follows what it pads
                self._empty_padding[item.end] = node
            else:
                self._starting.setdefault(item.start, []).append(node)
                self._ending.setdefault(item.end, []).append(node)
            path[-1].children.append(node)
            if item.kind is Kind.GROUP and not item.encoding:
                path.append(node)
        outermost = self._root.children
        for (holder, _), (start, _) in sorted(layers.items(), key=lambda layer: layer[1], reverse=True):
            plain = self._starting[holder][-1].children
            while outermost[-1].field.end > start:
                plain.insert(0, outermost.pop())

    def tokens(self) -> tuple[Token, ...]:
        return tuple(map(self._token, self._root.children)) or (Token(0, Kind.BLOB),)

    def _token(self, node: _TreeNode) -> Token:
        start, end, kind, codec, rule, name, origin, typed, encoding, _ = node.field
        children = tuple(map(self._token, node.children)) if node.children else ()
        data = b"" if children and not encoding else self._data[start:end]
        if rule and isinstance(rule, Span):
            several = isinstance(rule, Count) and codec and (codec.decode(data) or (0,))[0] - rule.plus > 1
            first, last = self._covering(rule.first, rule.last, bool(several))
            if (padding := self._empty_padding.get(rule.last)) and _takes_in(rule, padding.field):
                last = padding.id
            rule = replace(rule, first=first, last=last)
        if (
            origin
            and not children
            and (origin.kind, origin.codec, origin.rule, origin.name) == (kind, codec, rule, name)
        ):
            return origin
        if origin:
            return replace(origin, kind=kind, children=children, codec=codec, rule=rule, name=name)
        return Token(node.id, kind, data, children, codec, rule, name, encoding=encoding, typed=typed)

    def _covering(self, start: int, end: int, several: bool) -> tuple[int, int]:
        """The outermost tokens at both ends. An empty leaf belongs to what comes before it."""
        margin = 1 if several else 0  # then neither token may cover the whole range
        first = next(item for item in self._starting[start] if (start < item.field.end <= end - margin) or start == end)
        if first.field.end == end and (first.children or start == end):
            return first.id, first.id
        last = next(item for item in self._ending[end] if item.field.start >= start + margin)
        return first.id, last.id if last.children or several else self._ending[end][-1].id


def _takes_in(rule: Span, padding: FieldRange) -> bool:
    """Whether a range that ends where empty padding stands will cover that padding once it has bytes."""
    assert isinstance(padding.rule, Padding)
    if isinstance(rule, Count | Padding) or rule.first > padding.rule.first:
        return False
    return rule.first < padding.rule.first or padding.is_counted or not isinstance(rule, Length)


def _without_wrong_counts(tokens: tuple[Token, ...]) -> tuple[Token, ...]:
    """Turns a count into a plain number if its value does not match the finished tree."""
    siblings = ([child.id for child in family] for family in (tokens, *(token.children for token in walk(tokens))))
    families = {member: family for family in siblings for member in family}

    def holds(token: Token, rule: Count) -> bool:
        family = families[rule.first]
        size = family.index(rule.last) - family.index(rule.first) + 1 if rule.last in family else -1
        return bool(token.codec and token.codec.encode(size + rule.plus) == token.data)

    def checked(token: Token) -> Token:
        if isinstance(token.rule, Count) and not holds(token, token.rule):
            return replace(token, kind=Kind.NUMBER, rule=None)
        return replace(token, children=tuple(map(checked, token.children))) if token.children else token

    return tuple(map(checked, tokens))
