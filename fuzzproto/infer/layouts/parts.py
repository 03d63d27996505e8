"""The tree of fields into which a layout divides a message, and its conversion to tokens."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from fuzzproto.session.checksums import COMMON_CHECKSUMS, checksums_of_width
from fuzzproto.session.model import Calculated, Checksum, Count, Kind, Length, Span, Token
from fuzzproto.session.numbers import DECIMAL, Codec

_TEXT = re.compile(rb"[\t\r\n -~]+")
_WORD = re.compile(rb"(?P<number>[0-9]+\b)|(?P<string>\w[\w-]*)|(?P<delimiter>\r?\n|[^\w\r\n]+|\r)")
_KINDS = {Length: Kind.LENGTH, Count: Kind.COUNT, Checksum: Kind.CHECKSUM}
_MOST_WORDS = 400


@dataclass(eq=False, slots=True)
class Part:
    """A field or a group of fields, as a range of the message's bytes."""

    start: int
    end: int
    name: str = ""
    children: list["Part"] = field(default_factory=list)
    codec: Codec | None = None
    rule: Span | None = None  # its `first` and `last` are filled in from `covers` once the tokens have ids
    covers: Sequence["Part"] = ()
    digest: Callable[[bytes], bytes] | None = None  # a checksum that only the definition's own code can compute

    def walk(self) -> Iterator["Part"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def leaves_between(self, start: int, end: int) -> list["Part"]:
        """The leaves that fill exactly this range of bytes, or none if it starts or ends inside a leaf."""
        inside = [part for part in self.walk() if not part.children and start <= part.start and part.end <= end]
        return inside if inside and (inside[0].start, inside[-1].end) == (start, end) else []

    def value(self, data: bytes) -> int | None:
        decoded = self.codec.decode(data, self.start) if self.codec else None
        return decoded[0] if decoded and decoded[1] == self.end else None

    def measure(self, covers: Sequence["Part"], data: bytes) -> None:
        """Makes this number the length of those parts, unless it already has a rule."""
        if covers and not self.rule and (value := self.value(data)) is not None:
            self.rule, self.covers = Length(0, 0, value - (covers[-1].end - covers[0].start)), covers

    def count(self, elements: Sequence["Part"], data: bytes) -> None:
        """Makes this number the count of those parts, unless it already has a rule."""
        if elements and not self.rule and (value := self.value(data)) is not None:
            self.rule, self.covers = Count(0, 0, value - len(elements)), elements

    def check(self, covers: Sequence["Part"], data: bytes, also: Callable[[str], bool] | None = None) -> None:
        """Makes this the checksum of those parts, if a known algorithm gives its value and `also` accepts that one."""
        if self.rule or not covers or self.start == self.end:
            return
        size = self.end - self.start
        also = also or (lambda name: size > 1 or name in COMMON_CHECKSUMS)  # one byte often matches by chance
        covered = (data[: self.start] + bytes(size) + data[self.end :])[covers[0].start : covers[-1].end]
        for name, (_, compute) in checksums_of_width(size).items():
            for codec in [self.codec] if self.codec else [Codec("be", size), Codec("le", size)]:
                if codec.encode(compute(covered)) == data[self.start : self.end] and also(name):
                    self.rule, self.covers, self.codec = Checksum(0, 0, name), covers, codec
                    return


def tiled(parts: Sequence[Part], start: int, end: int, name: str) -> list[Part]:
    """Covers a range of bytes with these parts. Those that overlap or stick out are dropped; gaps become padding."""
    kept, at = [], start
    for part in (*parts, Part(end, end)):
        if at <= part.start <= part.end <= end:
            if at < part.start:
                kept.append(Part(at, part.start, f"{name} padding".strip()))
            kept.append(part)
            at = part.end
    return kept[:-1]


def parts_of(layout: Any, data: bytes) -> Part:
    """`layout` is a construct or a scapy layer. Raises whatever they do for bytes that do not fit."""
    if hasattr(layout, "fields_desc"):
        from fuzzproto.infer.layouts.of_scapy import read
    else:
        from fuzzproto.infer.layouts.of_construct import read
    return read(layout, data)


def tokens_of(whole: Part, data: bytes) -> tuple[Token, ...]:
    ids = {part: number for number, part in enumerate(whole.walk(), -1)}
    spare = count(len(ids))

    def token(part: Part) -> Token:
        own = Token(ids[part], Kind.NUMBER if part.codec else Kind.BLOB, name=part.name, codec=part.codec)
        if part.children:
            return replace(own, kind=Kind.GROUP, children=tuple(map(token, part.children)))
        own = replace(own, data=data[part.start : part.end])
        if part.digest:
            return replace(own, rule=Calculated())
        if part.rule and part.covers[0] in ids and part.covers[-1] in ids:
            rule = replace(part.rule, first=ids[part.covers[0]], last=ids[part.covers[-1]])
            return replace(own, kind=_KINDS[type(rule)], rule=rule)
        return own if part.codec or not _TEXT.fullmatch(own.data) else _in_words(own, spare)

    return tuple(map(token, whole.children)) or (Token(0, Kind.BLOB),)


def _in_words(text: Token, ids: Iterator[int]) -> Token:
    """Splits text into words, numbers and delimiters, which all keep the field's name."""
    found = [(Kind(word.lastgroup or ""), word[0]) for word in _WORD.finditer(text.data)]
    words = [
        Token(next(ids) if len(found) > 1 else text.id, kind, data, (), DECIMAL if kind is Kind.NUMBER else None)
        for kind, data in (found if len(found) <= _MOST_WORDS else [(Kind.STRING, text.data)])
    ]
    words = [replace(word, name=text.name) for word in words]
    return words[0] if len(found) == 1 else Token(text.id, Kind.GROUP, children=tuple(words), name=text.name)
