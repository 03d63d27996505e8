"""Works out a stretch of a message, whether it is text, binary, or one inside the other."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace

from fuzzproto.infer.draft import Draft
from fuzzproto.infer.odds import Shape, Style
from fuzzproto.infer.structure import Element, find_chains
from fuzzproto.infer.text_lengths import body_length, prefixed_values
from fuzzproto.infer.tree import Field
from fuzzproto.infer.words import text_end
from fuzzproto.session.model import Count, Kind, Length
from fuzzproto.session.numbers import U8, Codec

_DEEPEST = 8
_MOST_STRINGS = 100
_SHORT_FIELD = 4
_PRINTABLE_RUN = re.compile(rb"[\w/{\[<][\x20-\x7e]{3}[\t\r\n\x20-\x7e]*")
_WORDS = re.compile(
    rb"[a-z]{4}|[A-Z]{4}|[0-9]{4}|[a-z]{3}[ ./=:]"
)  # random bytes make printable runs, but rarely these
_ZERO_RUN = re.compile(rb"\0{8,}")
_COUNTS = tuple(Codec(form, width) for width in (4, 2) for form in ("be", "le"))


@dataclass(frozen=True, slots=True)
class Reader:
    draft: Draft
    style: Style | None  # None skips the costly search for lengths in binary data
    labels: Container[bytes] = ()
    depth: int = 0

    def read_message(self, start: int, end: int) -> None:
        """Takes the range of the contents, between the envelope's header and trailer."""
        draft, size = self.draft, len(self.draft.data)
        draft.group(start, end)
        self._read(start, end, anchored=start > 0)
        for free in [*draft.free_ranges(0, start), *draft.free_ranges(end, size)]:
            # A header's bytes are often printable by chance, so they are text only if the whole message is.
            (draft.mark_text if text_end(draft.data, 0, size) == size else self._strings)(*free)

    def read_field(self, start: int, end: int) -> None:
        """For a field that a dissector left whole. A short one holds no structure, but may be text."""
        (self if end - start > _SHORT_FIELD else replace(self, style=None))._inside(start, end)

    def _read(self, start: int, end: int, anchored: bool = True) -> None:
        data = self.draft.data
        stop = text_end(data, start, end)
        if stop == end and self.style and end - start > 0x20 and data[start] == end - start - 1:
            self._binary(start, end, anchored)  # a length that happens to be printable
        elif stop == end or (stop == end - 1 > start + 1 and data[stop] in b"\0\x03\x04"):
            self._text(start, stop)
        elif data.find(b"\r\n", start, stop) > start or (self.depth == 0 and data.find(b"\n", start + 4, stop) > 0):
            self._text(start, end)
        else:
            self._binary(start, end, anchored)

    def _inside(self, start: int, end: int) -> None:
        self.draft.group(start, end)
        if self.depth <= _DEEPEST and start < end:
            style = self.style and replace(self.style, rests={}) if self.depth < _DEEPEST else None
            replace(self, style=style, depth=self.depth + 1)._read(start, end)

    def _text(self, start: int, end: int) -> None:
        draft, data = self.draft, self.draft.data
        body = body_length(data, start, end, self.labels)
        values = []
        for field in [body] if body else prefixed_values(data, start, end):
            if field.kind is Kind.GROUP:
                draft.group(field.start, field.end)
            elif draft.claim(field) and isinstance(field.rule, Length):
                values.append((field.rule.first, field.rule.last))
        for first, last in (*values, (end, end)):
            stop = text_end(data, start, first)
            stop = stop if stop == first else max(start, data.rfind(b"\n", start, stop) + 1)
            draft.mark_text(start, stop)
            if stop < first:
                self._binary(stop, first, True)
            self._inside(first, last)
            start = last

    def _binary(self, start: int, end: int, anchored: bool) -> None:
        known = [(first - start, last - start) for first, last in self.draft.claims(start, end)]
        chains = (
            find_chains(self.draft.data[start:end], self.style, anchored, known)
            if self.style and end - start > 1
            else []
        )
        for shape, elements in chains:
            placed = [Element(start + at, start + after, start + last) for at, after, last in elements]
            claimed = sum(self._element(shape, element, len(placed) > 1) for element in placed)
            if claimed == len(placed) > 1:
                self._count(placed[0].at - shape.tag, placed[-1].end, claimed, start)
        for free in list(self.draft.free_ranges(start, end)):
            self._strings(*free)

    def _element(self, shape: Shape, element: Element, chained: bool) -> bool:
        (tag, codec, inclusive), (at, after, end) = shape, element
        start = at - tag
        first = start if inclusive else after
        codec = codec.matching(self.draft.data[at:after], end - first)
        if not self.draft.claim(Field(at, after, Kind.LENGTH, codec, Length(first, end))):
            return False
        self.draft.group(start if chained or inclusive else at, end)
        self._inside(after, end)
        return True

    def _count(self, start: int, end: int, elements: int, floor: int) -> None:
        for codec in (*_COUNTS, U8):
            at = start - codec.width
            if at >= floor and self.draft.data[at:start] == codec.encode(elements):
                self.draft.claim(Field(at, start, Kind.COUNT, codec, Count(start, end)))

    def _strings(self, start: int, end: int) -> None:
        draft = self.draft
        runs = (run for run in _PRINTABLE_RUN.finditer(draft.data, start, end) if _WORDS.search(run[0]))
        for _, run in zip(range(_MOST_STRINGS), runs, strict=False):
            draft.mark_text(*run.span())
        for _, run in zip(range(_MOST_STRINGS), _ZERO_RUN.finditer(draft.data, start, end), strict=False):
            draft.cut(run.end())
