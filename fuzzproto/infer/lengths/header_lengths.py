"""Finds the lengths that stand at fixed offsets in a header, apart from their values, which follow one another."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations, permutations
from typing import NamedTuple

from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.lengths.text_runs import TEXT_RUN, UTF16_RUN
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.numbers import U8, Codec

_LONGEST_HEADER = 96
_MOST_COLUMNS = 7
_MOST_VALUES = 3
_MOST_TEXT = 600
_LEAST_SIZES = 3


class MessageContents(NamedTuple):
    """A message, the range of its contents, and the offsets of its framing length."""

    message: bytes
    start: int
    end: int
    taken: range = range(0)

    @property
    def data(self) -> bytes:
        return self.message[self.start : self.end]


class HeaderLengths(NamedTuple):
    """The offsets count from the start of the contents, so those in front of a framing length are negative."""

    lengths: tuple[tuple[int, Codec], ...]  # in the order of their values
    first_value: int

    def fields(self, data: bytes, start: int, end: int) -> list[FieldRange]:
        """The length fields of the contents in this range, if all their values fit."""
        fields, value = [], start + self.first_value
        for offset, codec in self.lengths:
            decoded = codec.decode(data, start + offset) if start + offset >= 0 else None
            if not decoded or value + decoded[0] > end:
                return []
            fields.append(FieldRange(start + offset, decoded[1], Kind.LENGTH, codec, Length(value, value + decoded[0])))
            value += decoded[0]
        return fields


class _NumberColumn(NamedTuple):
    offset: int
    codec: Codec
    values: tuple[int | None, ...]  # None where the number is missing or too large

    @property
    def end(self) -> int:
        return self.offset + self.codec.width


def find_header_lengths(
    payloads: Sequence[MessageContents], order: str | None, budget: WorkBudget
) -> HeaderLengths | None:
    """Looks for numbers whose sum, with a constant, is in most messages the end of the contents or of a text."""
    if len(payloads) < _LEAST_SIZES or budget.is_spent:
        return None
    marks = [_marks(payload.data) for payload in payloads]
    columns = [each for each in _columns(payloads, order) if not _is_prefix(each, payloads, marks)][:_MOST_COLUMNS]
    groups = [group for size in range(1, _MOST_VALUES + 1) for group in combinations(columns, size)]
    budget.spend(len(payloads) * (2 * _LONGEST_HEADER + 6 * len(groups)))
    fits = [(*_fit(group, marks, range(max(0, group[-1].end), _LONGEST_HEADER)), group) for group in groups]
    score, first, group = max(fits, key=lambda fit: fit[0], default=(0.0, 0, ()))
    if score <= 0:
        return None
    ordered = max(permutations(group), key=lambda each: _marked_edges(each, first, marks))
    return HeaderLengths(tuple((column.offset, column.codec) for column in ordered), first)


def _marks(data: bytes) -> dict[int, float]:
    """The offsets at which a value may well end, each with the evidence that it gives."""
    runs = [
        run for pattern in (TEXT_RUN, UTF16_RUN) for run in pattern.finditer(data, 0, _MOST_TEXT) if len(run[0]) > 3
    ]
    edges = {at for run in runs[:4] for at in run.span()}
    return dict.fromkeys(edges, 3.5) | {len(data): 5.5}


def _columns(payloads: Sequence[MessageContents], order: str | None) -> list[_NumberColumn]:
    """The numbers that vary and are small enough. Of several with the same values, the widest aligned one is kept."""
    codecs = [*(Codec(form, width) for width in (4, 2) for form in ("be", "le") if order in (None, form)), U8]
    first, found = payloads[0], dict[tuple[int | None, ...], _NumberColumn]()
    longest = sorted(len(payload.message) - payload.start for payload in payloads)[len(payloads) // 4]
    for codec in codecs:
        for offset in range(-min(payload.start for payload in payloads), min(_LONGEST_HEADER, longest)):
            at = first.start + offset
            is_aligned = codec.width < 4 or not at % codec.width or not offset % codec.width
            if is_aligned and not (at < first.taken.stop and first.taken.start < at + codec.width):
                values = _values(payloads, offset, codec)
                if len(set(values) - {None}) > 1:
                    found.setdefault(values, _NumberColumn(offset, codec, values))
    return sorted(found.values(), key=lambda column: column.offset)


def _values(payloads: Sequence[MessageContents], offset: int, codec: Codec) -> tuple[int | None, ...]:
    values, allowed = list[int | None](), len(payloads) // 5
    for message, start, end, _ in payloads:
        decoded = codec.decode(message, start + offset)
        values.append(decoded[0] if decoded and decoded[0] <= end - max(start, decoded[1]) else None)
        if values[-1] is None and (allowed := allowed - 1) < 0:
            return ()
    return tuple(values)


def _is_prefix(column: _NumberColumn, payloads: Sequence[MessageContents], marks: Sequence[dict[int, float]]) -> bool:
    """Whether its value follows it at once, or takes it in. The search within each message finds such a length."""
    if column.end < 0:
        return False
    score, first = _fit((column,), marks, range(-8, _LONGEST_HEADER))
    if score <= 0 or first <= column.end or _fit((column,), marks, range(column.end, column.end + 1))[0] > 0:
        return score > 0
    # It counts the rest but for some bytes. They are a trailer, unless they vary less here than at the end.
    gap = first - column.end
    variety = [
        sum(len({each.data[at:][:1] for each in payloads}) for at in range(start, start + gap))
        for start in (column.end, -gap)
    ]
    return variety[0] > variety[1] and not any(first in each for each in marks[:3] if max(each) > first)


def _fit(group: Sequence[_NumberColumn], marks: Sequence[dict[int, float]], firsts: range) -> tuple[float, int]:
    """The best offset for the first value, with its score. Each total counts once."""
    if any(left.end > right.offset for left, right in combinations(group, 2)):
        return 0.0, 0
    rows = list(_rows(group, marks))
    votes = Counter(mark - sum(row) for row, each in rows if any(row) for mark in each if mark - sum(row) in firsts)
    best = 0.0, 0
    for first, _ in votes.most_common(2):
        fitting = {row: each[first + sum(row)] for row, each in rows if first + sum(row) in each}
        misfits = len(marks) - sum(
            first + sum(row) in each or (not any(row) and first <= max(each)) for row, each in rows
        )
        if all(len(set(values)) > 1 + (len(group) > 1 and min(values) > 0) for values in zip(*fitting, strict=True)):
            totals = sorted({sum(row): bits for row, bits in fitting.items()}.values())
            best = max(best, (sum(totals[1:]) - 2.5 * misfits - 5 - 3.5 * len(group), first))
    return best


def _rows(
    group: Sequence[_NumberColumn], marks: Sequence[dict[int, float]]
) -> Iterator[tuple[tuple[int, ...], dict[int, float]]]:
    for each, row in zip(marks, zip(*(column.values for column in group), strict=True), strict=True):
        if None not in row:
            yield row, each


def _marked_edges(group: Sequence[_NumberColumn], first: int, marks: Sequence[dict[int, float]]) -> int:
    return sum(first + edge in each for row, each in _rows(group, marks) for edge in set(accumulate(row)))
