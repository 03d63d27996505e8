"""Finds pairs of an offset and a length, whose values stand together at the end of what holds them."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fuzzproto.infer.lengths.formats import EncodingProfile, SizedElement
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.model import Kind, Length, Padding
from fuzzproto.session.numbers import Codec

_LONGEST_TABLE = 160
_MOST_BETWEEN = 2  # bytes between the two numbers of a pair
_MOST_PADDING = 7
_LEAST_WORK = 500
_LEAST_LONE_OFFSET = 12


class _TableNumber(NamedTuple):
    at: int
    after: int
    codec: Codec
    value: int


class _OffsetPair(NamedTuple):
    offset: _TableNumber
    length: _TableNumber

    @property
    def layout(self) -> tuple[Codec, Codec, int]:
        return self.offset.codec, self.length.codec, self.length.at - self.offset.at

    @property
    def bounds(self) -> tuple[int, int]:
        return min(self.offset.at, self.length.at), max(self.offset.after, self.length.after)


def find_offset_table(
    data: bytes, start: int, end: int, bases: Collection[int], sure: Sequence[SizedElement], encoding: EncodingProfile
) -> tuple[list[FieldRange], list[tuple[int, int]]]:
    """Returns the table's fields, and the ranges of its values in wire order.

    An offset counts from one of the `bases`, or from anywhere if several pairs agree on the place.
    A lone pair must not contradict the `sure` elements.
    """
    budget = encoding.budget
    if end - start < 12 or budget.left < _LEAST_WORK or (sure and sure[0].stop == end and sure[0].at < start + 2):
        return [], []
    pairs = list(_pairs(data, start, end, min(bases), encoding.order))
    budget.spend(min(end - start, _LONGEST_TABLE) + 6 * len(pairs))
    by_end: dict[int, list[_OffsetPair]] = {}
    for pair in pairs:
        by_end.setdefault(pair.offset.value + pair.length.value, []).append(pair)
    best: tuple[int, list[_OffsetPair]] = 0, []
    for last in pairs:
        base = end - last.offset.value - last.length.value
        if min(bases) <= base <= last.bounds[0] and last.bounds[1] <= base + last.offset.value:
            table = _table(data, base, last, by_end)
            is_sure = base in bases and last.offset.value >= _LEAST_LONE_OFFSET and last.length.value >= 4
            is_sure = is_sure and not any(_conflicts(element, last, base + last.offset.value) for element in sure)
            fills = max(pair.bounds[1] for pair in table) + _MOST_PADDING >= base + table[0].offset.value
            if (is_sure or (len(table) > 1 and (base in bases or fills))) and len(table) > len(best[1]):
                best = base, table
    return _fields(*best)


def _conflicts(element: SizedElement, pair: _OffsetPair, value: int) -> bool:
    if element.at == pair.length.at and element.value == value:
        return False
    return element.at < value < element.end or element.at < pair.bounds[1] <= element.end


def _pairs(data: bytes, start: int, end: int, base: int, order: str | None) -> Iterator[_OffsetPair]:
    for form in ("be", "le"):
        numbers: dict[int, list[_TableNumber]] = {}
        for at in range(start, min(end - 4, start + _LONGEST_TABLE)) if order in (None, form) else ():
            if data[at + (form == "le")] <= (end - base) >> 8:
                for codec in (Codec(form, 4), Codec(form, 2)):
                    value, after = codec.decode(data, at) or (0, 0)
                    if 1 < value < end - base:
                        numbers.setdefault(at, []).append(_TableNumber(at, after, codec, value))
        for one in (number for each in numbers.values() for number in each):
            for other in (number for gap in (0, _MOST_BETWEEN) for number in numbers.get(one.after + gap, ())):
                yield from (_OffsetPair(one, other), _OffsetPair(other, one))


def _table(data: bytes, base: int, last: _OffsetPair, by_end: dict[int, list[_OffsetPair]]) -> list[_OffsetPair]:
    """The pairs of the same layout whose values lead up to that of the last."""
    table = [last]
    while True:
        start = table[0].offset.value
        ends = (
            start - size
            for size in range(min(start, _MOST_PADDING + 1))
            if not any(data[base + start - size : base + start])
        )
        earlier = (
            pair
            for end in ends
            for pair in by_end.get(end, ())
            if pair.layout == last.layout
            and base <= pair.bounds[0]
            and all(each.bounds[1] <= base + pair.offset.value for each in (pair, *table))
            and all(pair.bounds[1] <= each.bounds[0] or each.bounds[1] <= pair.bounds[0] for each in table)
        )
        if not (pair := next(earlier, None)):
            return table
        table.insert(0, pair)


def _fields(base: int, table: list[_OffsetPair]) -> tuple[list[FieldRange], list[tuple[int, int]]]:
    values = [(base + offset.value, base + offset.value + length.value) for offset, length in table]
    fields = []
    for (offset, length), (start, end) in zip(table, values, strict=True):
        fields.append(FieldRange(offset.at, offset.after, Kind.LENGTH, offset.codec, Length(base, start)))
        fields.append(FieldRange(length.at, length.after, Kind.LENGTH, length.codec, Length(start, end)))
    gaps = [(end, start) for (_, end), (start, _) in pairwise(values)]
    for alignment in (8, 4, 2) if any(end < start for end, start in gaps) else ():
        if (
            all(start - end == (base - end) % alignment for end, start in gaps)
            and not (values[0][0] - base) % alignment
        ):
            fields += [
                FieldRange(*gap, Kind.PADDING, rule=Padding(value[0], gap[0], alignment))
                for gap, value in zip(gaps, values, strict=False)
            ]
            break
    return fields, values
