"""The tree of fields into which a layout divides a message, and its conversion to tokens."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from fuzzproto.session.checksums import COMMON_CHECKSUMS, checksums_of_width
from fuzzproto.session.encodings import BitLayout
from fuzzproto.session.model import Calculated, Checksum, Count, Kind, Length, Padding, Span, Token
from fuzzproto.session.numbers import DECIMAL, Codec

_TEXT = re.compile(rb"[\t\r\n -~]+")
_WORD = re.compile(rb"(?P<number>[0-9]+\b)|(?P<string>\w[\w-]*)|(?P<delimiter>\r?\n|[^\w\r\n]+|\r)")
_KINDS = {Length: Kind.LENGTH, Count: Kind.COUNT, Checksum: Kind.CHECKSUM, Padding: Kind.PADDING}
PROBE_SIZE = 960  # a multiple of every likely unit
_MOST_WORDS = 400
_LARGEST_ALIGNMENT = 1 << 16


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
    encoding: str = ""  # then the children divide `plain`, unless they are bit fields
    plain: bytes = b""
    bits: int = 0  # of a bit field, which has a masked codec and the range of all the bytes that it touches

    def walk(self) -> Iterator["Part"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def walk_sent(self) -> Iterator["Part"]:
        """Leaves out what is inside encoded groups."""
        yield self
        for child in () if self.encoding else self.children:
            yield from child.walk_sent()

    @property
    def is_leaf(self) -> bool:
        return bool(self.encoding) or not self.children

    def encode(self, encoding: str, plain: bytes, children: Sequence["Part"] = ()) -> None:
        self.encoding, self.plain, self.codec = encoding, plain, None
        self.children = list(children) or [Part(0, len(plain), self.name)]

    def leaves_between(self, start: int, end: int) -> list["Part"]:
        """The leaves that fill exactly this range of bytes, or none if it starts or ends inside a leaf."""
        inside = [part for part in self.walk_sent() if part.is_leaf and start <= part.start and part.end <= end]
        return inside if inside and (inside[0].start, inside[-1].end) == (start, end) else []

    def value(self, data: bytes) -> int | None:
        decoded = self.codec.decode(data, self.start) if self.codec else None
        return decoded[0] if decoded and decoded[1] == self.end else None

    def measure(self, covers: Sequence["Part"], data: bytes, unit: int = 1) -> None:
        """Makes this number the length of those parts, unless it already has a rule."""
        if covers and not self.rule and (value := self.value(data)) is not None:
            units = -(-(covers[-1].end - covers[0].start) // unit)
            self.rule, self.covers = Length(0, 0, value - units, unit), covers

    def measure_in_units(self, content: "Part", whole: "Part", data: bytes, unit: int) -> None:
        """As `measure`, and pads the content, since its reader takes whole units.

        The first unit may begin in front of it, as in `Bytes(this.words * 8 - 2)`.
        """
        lead = (content.start - content.end) % unit
        covers = [*(whole.leaves_between(content.start - lead, content.start) if lead else ()), content]
        if self.rule or self.value(data) is None or covers[0].start != content.start - lead:
            return
        self.measure(covers, data, unit)
        if unit == 1 or (unit == 2 and content.encoding.startswith("utf-16")):
            return
        if content.is_leaf:
            content.children = [replace(content)]
            content.encoding, content.codec, content.rule, content.digest = "", None, None, None
        if not isinstance(content.children[-1].rule, Padding):
            aligned, name = [*covers[:-1], *content.children], f"{content.name} padding".strip()
            content.children.append(Part(content.end, content.end, name, rule=Padding(0, 0, unit), covers=aligned))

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


def padded(content: Part, end: int, alignment: int, data: bytes, fill: int) -> Part:
    """The content with the padding behind it. That is derived, if doing so gives the recorded bytes."""
    padding = Part(content.end, end, f"{content.name} padding".strip())
    rule = Padding(0, 0, alignment, fill)
    if alignment <= _LARGEST_ALIGNMENT and rule.value([data[content.start : content.end]]) == data[content.end : end]:
        padding.rule, padding.covers = rule, [content]
    return Part(content.start, end, content.name, [content, padding])


def unit_of(rise: float) -> int:
    """The unit of a length that rises by so much for PROBE_SIZE more bytes, or 0 if there is none."""
    return int(PROBE_SIZE // rise) if rise >= 1 and PROBE_SIZE % rise == 0 else 0


def parts_of(layout: Any, data: bytes) -> Part:
    """`layout` is a construct or a scapy layer. Raises whatever they do for bytes that do not fit."""
    if hasattr(layout, "fields_desc"):
        from fuzzproto.infer.layouts.of_scapy import read
    else:
        from fuzzproto.infer.layouts.of_construct import read
    return read(layout, data)


def tokens_of(whole: Part, data: bytes) -> tuple[Token, ...]:
    maker = _TokenMaker(whole)
    return tuple(maker.token(part, data) for part in whole.children) or (Token(0, Kind.BLOB),)


class _TokenMaker:
    def __init__(self, whole: Part) -> None:
        self._ids = {part: number for number, part in enumerate(whole.walk(), -1)}
        self._spare = count(len(self._ids))

    def token(self, part: Part, data: bytes) -> Token:
        number, name, codec = self._ids[part], part.name, part.codec
        if not part.is_leaf:
            children = tuple([self.token(child, data) for child in part.children])
            return Token(number, Kind.GROUP, children=children, name=name)
        written = data[part.start : part.end]
        if rule := self._rule(part):
            return Token(number, _KINDS[type(rule)], written, (), codec, rule, name)
        own = Token(number, Kind.NUMBER if codec else Kind.BLOB, written, (), codec, None, name)
        if part.digest:
            return replace(own, rule=Calculated())
        if not part.encoding:
            return own if codec or not _TEXT.fullmatch(written) else _in_words(own, self._spare)
        if layout := BitLayout.named(part.encoding):
            return self._bit_fields(replace(own, kind=Kind.GROUP), part, layout, data)
        plain = tuple(self.token(child, part.plain) for child in part.children)
        return replace(own, kind=Kind.GROUP, children=plain, encoding=part.encoding)

    def _rule(self, part: Part) -> Span | None:
        if part.rule and part.covers[0] in self._ids and part.covers[-1] in self._ids:
            return replace(part.rule, first=self._ids[part.covers[0]], last=self._ids[part.covers[-1]])
        return None

    def _bit_fields(self, group: Token, part: Part, layout: BitLayout, data: bytes) -> Token:
        """A token in an encoded group cannot cover those outside, so a derived field takes its bytes for itself."""
        if not any(map(self._rule, part.children)):
            fields = (
                Token(self._ids[each], Kind.NUMBER, codec.encode(each.value(data) or 0), (), codec, name=each.name)
                for each, codec in zip(part.children, layout.codecs, strict=True)
            )
            return replace(group, children=tuple(fields), encoding=part.encoding)
        tokens = []
        for piece in tiled([each for each in part.children if self._rule(each)], part.start, part.end, ""):
            if piece not in self._ids:
                names = (each.name for each in part.children if each.start < piece.end and piece.start < each.end)
                piece.name, piece.codec = "+".join(names), Codec("be", piece.end - piece.start)
                self._ids[piece] = next(self._spare)
            tokens.append(self.token(piece, data))
        return replace(tokens[0], id=group.id) if len(tokens) == 1 else replace(group, data=b"", children=tuple(tokens))


def _in_words(text: Token, ids: Iterator[int]) -> Token:
    """Splits text into words, numbers and delimiters, which all keep the field's name."""
    found = [(Kind(word.lastgroup or ""), word[0]) for word in _WORD.finditer(text.data)]
    words = [
        Token(
            next(ids) if len(found) > 1 else text.id,
            kind,
            data,
            (),
            DECIMAL if kind is Kind.NUMBER else None,
            None,
            text.name,
        )
        for kind, data in (found if len(found) <= _MOST_WORDS else [(Kind.STRING, text.data)])
    ]
    return words[0] if len(found) == 1 else Token(text.id, Kind.GROUP, children=tuple(words), name=text.name)
