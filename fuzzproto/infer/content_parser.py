"""Finds the fields in a range of a message, which may be text, binary, or one nested in the other."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace

from fuzzproto.infer.binary_lengths import find_chains
from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.length_scoring import EncodingProfile, LengthFormat, SizedElement
from fuzzproto.infer.text_lengths import body_length, prefixed_values
from fuzzproto.infer.text_tokens import text_end
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.infer.typed.claim import claim_typed
from fuzzproto.infer.typed.detect import TypedProfile
from fuzzproto.session.model import Count, Kind, Length
from fuzzproto.session.numbers import U8, Codec

_MAX_DEPTH = 8
_MOST_STRINGS = 100
_SHORT_FIELD = 4
_NO_FORMATS = TypedProfile()
_PRINTABLE_RUN = re.compile(rb"[\w/{\[<][\x20-\x7e]{3}[\t\r\n\x20-\x7e]*")
_WORDS = re.compile(
    rb"[a-z]{4}|[A-Z]{4}|[0-9]{4}|[a-z]{3}[ ./=:]"
)  # random bytes make printable runs, but rarely these
_ZERO_RUN = re.compile(rb"\0{8,}")
_COUNTS = tuple(Codec(form, width) for width in (4, 2) for form in ("be", "le"))


@dataclass(frozen=True, slots=True)
class ContentParser:
    field_map: FieldMap
    encoding: EncodingProfile | None  # None skips the costly search for lengths in binary data
    labels: Container[bytes] = ()
    depth: int = 0
    typed: TypedProfile = _NO_FORMATS

    def parse_message(self, start: int, end: int) -> None:
        """Parses a whole message. `start` and `end` enclose its contents, between the envelope's header and trailer."""
        field_map, size = self.field_map, len(self.field_map.data)
        field_map.group(start, end)
        self._parse(start, end, anchored=start > 0)
        for free in [*field_map.free_ranges(0, start), *field_map.free_ranges(end, size)]:
            # A header's bytes are often printable by chance, so they are text only if the whole message is.
            (field_map.mark_text if text_end(field_map.data, 0, size) == size else self._mark_strings)(*free)

    def parse_field(self, start: int, end: int) -> None:
        """Parses a field that a dissector did not split. A short one is only checked for text, not for lengths."""
        (self if end - start > _SHORT_FIELD else replace(self, encoding=None))._parse_value(start, end)

    def _parse(self, start: int, end: int, anchored: bool = True) -> None:
        if self.encoding and claim_typed(self.field_map, start, end, self.parse_field, self.depth == 0, self.typed):
            return
        data = self.field_map.data
        stop = text_end(data, start, end)
        if stop == end and self.encoding and end - start > 0x20 and data[start] == end - start - 1:
            self._parse_binary(start, end, anchored)  # a length that happens to be printable
        elif stop == end or (stop == end - 1 > start + 1 and data[stop] in b"\0\x03\x04"):
            self._parse_text(start, stop)
        elif data.find(b"\r\n", start, stop) > start or (self.depth == 0 and data.find(b"\n", start + 4, stop) > 0):
            self._parse_text(start, end)
        else:
            self._parse_binary(start, end, anchored)

    def _parse_value(self, start: int, end: int) -> None:
        self.field_map.group(start, end)
        if self.depth <= _MAX_DEPTH and start < end:
            encoding = (
                self.encoding and replace(self.encoding, remainder_lengths={}) if self.depth < _MAX_DEPTH else None
            )
            replace(self, encoding=encoding, depth=self.depth + 1)._parse(start, end)

    def _parse_text(self, start: int, end: int) -> None:
        field_map, data = self.field_map, self.field_map.data
        body = body_length(data, start, end, self.labels)
        values = []
        for field in [body] if body else prefixed_values(data, start, end):
            if field.kind is Kind.GROUP:
                field_map.group(field.start, field.end)
            elif field_map.claim(field) and isinstance(field.rule, Length):
                values.append((field.rule.first, field.rule.last))
        for first, last in (*values, (end, end)):
            stop = text_end(data, start, first)
            stop = stop if stop == first else max(start, data.rfind(b"\n", start, stop) + 1)
            field_map.mark_text(start, stop)
            if stop < first:
                self._parse_binary(stop, first, True)
            self._parse_value(first, last)
            start = last

    def _parse_binary(self, start: int, end: int, anchored: bool) -> None:
        known = [(first - start, last - start) for first, last in self.field_map.claims(start, end)]
        chains = (
            find_chains(self.field_map.data[start:end], self.encoding, anchored, known)
            if self.encoding and end - start > 1
            else []
        )
        for length_format, elements in chains:
            placed = [SizedElement(start + at, start + after, start + last) for at, after, last in elements]
            claimed = sum(self._claim_element(length_format, element, len(placed) > 1) for element in placed)
            if claimed == len(placed) > 1:
                self._claim_count(placed[0].at - length_format.tag, placed[-1].end, claimed, start)
        for free in list(self.field_map.free_ranges(start, end)):
            self._mark_strings(*free)

    def _claim_element(self, length_format: LengthFormat, element: SizedElement, chained: bool) -> bool:
        (tag, codec, inclusive), (at, after, end) = length_format, element
        start = at - tag
        first = start if inclusive else after
        codec = codec.matching(self.field_map.data[at:after], end - first)
        if not self.field_map.claim(FieldRange(at, after, Kind.LENGTH, codec, Length(first, end))):
            return False
        self.field_map.group(start if chained or inclusive else at, end)
        self._parse_value(after, end)
        return True

    def _claim_count(self, start: int, end: int, elements: int, floor: int) -> None:
        for codec in (*_COUNTS, U8):
            at = start - codec.width
            if at >= floor and self.field_map.data[at:start] == codec.encode(elements):
                self.field_map.claim(FieldRange(at, start, Kind.COUNT, codec, Count(start, end)))

    def _mark_strings(self, start: int, end: int) -> None:
        field_map = self.field_map
        runs = (run for run in _PRINTABLE_RUN.finditer(field_map.data, start, end) if _WORDS.search(run[0]))
        for _, run in zip(range(_MOST_STRINGS), runs, strict=False):
            field_map.mark_text(*run.span())
        for _, run in zip(range(_MOST_STRINGS), _ZERO_RUN.finditer(field_map.data, start, end), strict=False):
            field_map.cut(run.end())
