"""Finds the fields in a range of a message, which may be text, binary, or one nested in the other."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.lengths.formats import EncodingProfile, SizedElement
from fuzzproto.infer.lengths.offsets import find_offset_table
from fuzzproto.infer.lengths.search import find_elements
from fuzzproto.infer.lengths.text_runs import WORDS
from fuzzproto.infer.text_lengths import body_length, prefixed_values
from fuzzproto.infer.text_tokens import is_text_message, text_end
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.infer.typed.claim import claim_typed
from fuzzproto.infer.typed.detect import TypedProfile
from fuzzproto.session.model import Count, Kind, Length, Padding
from fuzzproto.session.numbers import U8, Codec

_MAX_DEPTH = 8
_MOST_STRINGS = 100
_SHORT_FIELD = 4
_NO_FORMATS = TypedProfile()
_SURE = 5.0  # bits
_PRINTABLE_RUN = re.compile(rb"[\w/{\[<][\x20-\x7e]{3}[\t\r\n\x20-\x7e]*")
_COUNTS = tuple(Codec(form, width) for width in (4, 2) for form in ("be", "le"))


@dataclass(frozen=True, slots=True)
class ContentParser:
    field_map: FieldMap
    encoding: EncodingProfile | None  # None skips the costly search for lengths in binary data
    labels: Container[bytes] = ()
    depth: int = 0
    typed: TypedProfile = _NO_FORMATS
    origin: int | None = None  # where the contents start, if a whole message is parsed

    def parse_message(self, start: int, end: int) -> None:
        """Parses a whole message. `start` and `end` enclose its contents, between the envelope's header and trailer."""
        field_map, size = self.field_map, len(self.field_map.data)
        parser = replace(self, origin=start)
        field_map.group(start, end)
        parser._parse(start, end)
        for free in [*field_map.free_ranges(0, start), *field_map.free_ranges(end, size)]:
            # A header's bytes are often printable by chance, so they are text only if the whole message is.
            (field_map.mark_text if text_end(field_map.data, 0, size) == size else parser._parse_rest)(*free)

    def claim_sure_lengths(self, start: int, end: int) -> None:
        """Claims the surest lengths in a message's contents ahead of the rest, so that no echo takes them in."""
        if not self.typed.usual and not is_text_message(self.field_map.data[start:end]):
            for element in replace(self, origin=start)._search(start, end):
                if element.is_well_placed and element.margin > _SURE:
                    self._claim_length(element)

    def parse_field(self, start: int, end: int) -> None:
        """Parses a field that a dissector did not split. A short one is only checked for text, not for lengths."""
        encoding = self.encoding if end - start > _SHORT_FIELD else None
        replace(self, encoding=encoding, origin=None)._parse_value(start, end)

    def _parse(self, start: int, end: int, elements: Sequence[SizedElement] | None = None) -> None:
        """`elements` are those within the range, if it has been searched already."""
        if self.encoding and claim_typed(self.field_map, start, end, self.parse_field, self.depth == 0, self.typed):
            return
        data = self.field_map.data
        stop = text_end(data, start, end)
        if self._claim_header_lengths(start, end):
            return
        if stop == end and self.encoding and end - start > 0x20 and data[start] == end - start - 1:
            self._parse_binary(start, end, elements)  # a length that happens to be printable
        elif elements and elements[0].at == start and data[start] < 0x20:  # one that is a tab or a line end
            self._parse_binary(start, end, elements)
        elif stop == end or (stop == end - 1 > start + 1 and data[stop] in b"\0\x03\x04"):
            self._parse_text(start, stop)
        elif data.find(b"\r\n", start, stop) > start or (self.depth == 0 and data.find(b"\n", start + 4, stop) > 0):
            self._parse_text(start, end)
        else:
            self._parse_binary(start, end, elements)

    def _parse_value(self, start: int, end: int, elements: Sequence[SizedElement] | None = None) -> None:
        self.field_map.group(start, end)
        if self.depth <= _MAX_DEPTH and start < end:
            encoding = self.encoding if self.depth < _MAX_DEPTH else None
            origin = self.origin if end - start > _SHORT_FIELD else None
            replace(self, encoding=encoding, depth=self.depth + 1, origin=origin)._parse(start, end, elements)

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
                self._parse_binary(stop, first)
            self._parse_value(first, last)
            start = last

    def _claim_header_lengths(self, start: int, end: int) -> bool:
        header = self.encoding.header_lengths if self.encoding and not self.depth else None
        fields = header.fields(self.field_map.data, start, end) if header else []
        values = [(field.rule.first, field.rule.last) for field in fields if isinstance(field.rule, Length)]
        return bool(fields) and (
            self._claim_offset_table(start, end, ()) or self._claim_apart(fields, values, start, end)
        )

    def _claim_offset_table(self, start: int, end: int, elements: Sequence[SizedElement]) -> bool:
        if not self.encoding:
            return False
        bases = {start, *(last for _, last in self.field_map.claims(start, end)), *((0,) if not self.depth else ())}
        sure = [element for element in elements if element.margin > _SURE]
        fields, values = find_offset_table(self.field_map.data, start, end, bases, sure, self.encoding)
        return self._claim_apart(fields, values, start, end)

    def _claim_apart(self, fields: list[FieldRange], values: list[tuple[int, int]], start: int, end: int) -> bool:
        """Claims lengths that stand apart from their values, and parses the range around them."""
        if not fields or not all(self.field_map.is_free(*field.bounds) for field in fields):
            return False
        for field in fields:
            self.field_map.claim(field)
        self._parse_rest(start, values[0][0])
        for value in values:
            self._parse_value(*value)
        self._parse_value(values[-1][1], end)
        return True

    def _parse_binary(self, start: int, end: int, elements: Sequence[SizedElement] | None = None) -> None:
        if elements is None:
            elements = self._search(start, end)
        if self._claim_offset_table(start, end, elements):
            return
        at, chain, rests = start, list[SizedElement](), []
        for element, inner in _outermost(elements):
            if not self._claim_element(element):
                self._parse_binary(element.value, element.end, inner)
                continue
            self._parse_value(element.value, element.end, inner)
            rests += [(at, element.at), (element.after, element.value)]
            if chain and (chain[-1].stop, chain[-1].style) != (element.start, element.style):
                self._claim_count(chain, start)
                chain = []
            at = element.stop
            chain.append(element)
        self._claim_count(chain, start)
        for rest in (*rests, (at, end)):
            self._parse_rest(*rest)

    def _search(self, start: int, end: int) -> list[SizedElement]:
        if not self.encoding or end - start < 2:
            return []
        data = self.field_map.data
        leaves = (self.field_map.leaves[bounds] for bounds in self.field_map.claims(start, end))
        known = [(leaf.start - start, leaf.end - start) for leaf in leaves if leaf.kind is not Kind.LENGTH]
        kind = data[: min(start, 1)] if start == self.origin and not self.depth else None
        return [element.shifted(start) for element in find_elements(data[start:end], self.encoding, kind, known)]

    def _claim_length(self, element: SizedElement) -> bool:
        """Also returns True if it is claimed already."""
        field_map, unit, (first, last) = self.field_map, element.style.unit, element.counted
        codec = element.codec.matching(field_map.data[element.at : element.after], (last - first) // unit)
        field = FieldRange(element.at, element.after, Kind.LENGTH, codec, Length(first, last, unit=unit))
        earlier = field_map.leaves.get(field.bounds)
        return earlier.rule == field.rule if earlier else field_map.claim(field)

    def _claim_element(self, element: SizedElement) -> bool:
        field_map, unit, (first, last) = self.field_map, element.style.unit, element.counted
        if not self._claim_length(element):
            return False
        if element.alignment > 1 and element.value < last:
            field_map.claim(
                FieldRange(last, element.stop, Kind.PADDING, rule=Padding(element.value, last, element.alignment))
            )
        elif unit > 1 and first < last:  # a value that grows must still fill whole units
            field_map.claim(FieldRange(last, last, Kind.PADDING, rule=Padding(first, last, unit), is_counted=True))
        field_map.group(element.start, element.stop)
        return True

    def _claim_count(self, chain: Sequence[SizedElement], floor: int) -> None:
        for codec in (*_COUNTS, U8) if len(chain) > 1 else ():
            start, end = chain[0].start, chain[-1].stop
            at = start - codec.width
            if at >= floor and self.field_map.data[at:start] == codec.encode(len(chain)):
                self.field_map.claim(FieldRange(at, start, Kind.COUNT, codec, Count(start, end)))

    def _parse_rest(self, start: int, end: int) -> None:
        """Splits binary data that has no lengths into strings and fields."""
        field_map = self.field_map
        for free in list(field_map.free_ranges(start, end)):
            runs = (run for run in _PRINTABLE_RUN.finditer(field_map.data, *free) if WORDS.search(run[0]))
            for _, run in zip(range(_MOST_STRINGS), runs, strict=False):
                field_map.mark_text(*run.span())
        if self.encoding and self.origin is not None:
            for first, last in list(field_map.free_ranges(start, end)):
                for at in self.encoding.cutter.cuts(field_map.data[first:last], first - self.origin):
                    field_map.cut(first + at)


def _outermost(elements: Sequence[SizedElement]) -> Iterator[tuple[SizedElement, Sequence[SizedElement]]]:
    """Each outermost element, with all those inside it."""
    index = 0
    while index < len(elements):
        outer, first = elements[index], index + 1
        index = first
        while index < len(elements) and elements[index].at < outer.end:
            index += 1
        yield outer, elements[first:index]
