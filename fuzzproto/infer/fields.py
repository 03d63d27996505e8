"""Tokenizers describe a message as fields, which are ranges of bytes. This nests them into a tree of tokens."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from fuzzproto.session.model import Checksum, Count, Kind, Length, Rule, Token
from fuzzproto.session.numbers import Codec


class Field(NamedTuple):
    """Here a rule's `first` and `last` are still byte offsets: the start and the end of what it covers."""

    start: int
    end: int
    kind: Kind
    codec: Codec | None = None
    rule: Rule | None = None
    name: str = ""


@dataclass(slots=True)
class _Branch:
    id: int
    field: Field
    children: list["_Branch"]


def build_tokens(data: bytes, fields: Iterable[Field]) -> tuple[Token, ...]:
    """The leaves must tile the message, and the groups must nest."""
    root = _Branch(-1, Field(0, len(data) + 1, Kind.GROUP), [])
    path = [root]
    starting: dict[int, list[_Branch]] = {}  # outermost first
    ending: dict[int, list[_Branch]] = {}
    for number, item in enumerate(_without_needless_groups(fields, len(data))):
        while item.end > path[-1].field.end or (item.start == path[-1].field.end and item.end > item.start):
            path.pop()
        branch = _Branch(number, item, [])
        path[-1].children.append(branch)
        starting.setdefault(item.start, []).append(branch)
        ending.setdefault(item.end, []).append(branch)
        if item.kind is Kind.GROUP:
            path.append(branch)

    def token(branch: _Branch) -> Token:
        start, end, kind, codec, rule, name = branch.field
        if branch.children:
            return Token(branch.id, kind, children=tuple(map(token, branch.children)), name=name)
        if isinstance(rule, Length | Count | Checksum):
            low, high = rule.first, rule.last
            first = next(item for item in starting[low] if item.field.end <= high)
            last = next(item for item in ending[high] if item.field.start >= low)
            rule = replace(rule, first=first.id, last=max(first.id, last.id))
        return Token(branch.id, kind, data[start:end], codec=codec, rule=rule, name=name)

    if not root.children:
        return (Token(0, Kind.BLOB),)
    return tuple(map(token, root.children))


def _without_needless_groups(fields: Iterable[Field], size: int) -> list[Field]:
    """In wire order, each group before what it holds. A group of one token, or of the whole leg, says nothing."""
    by_range: dict[tuple[int, int], Field] = {}
    for item in fields:
        if item.kind is not Kind.GROUP:
            by_range[item.start, item.end] = item
        elif 0 < item.end - item.start < size:
            by_range.setdefault((item.start, item.end), item)
    return sorted(by_range.values(), key=lambda item: (item.start, item.end > item.start, -item.end))
