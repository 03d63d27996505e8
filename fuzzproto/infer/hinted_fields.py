"""Works out the numbers, lengths and bit fields that a dissector's hints describe."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from fuzzproto.infer.pdml import Hint, HintType
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.session.encodings import BitLayout
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.numbers import DECIMAL, U8, Codec

_LENGTH_NAME = re.compile(r"(len|length|size|bytes?[_ ]?(cnt|count))(_\w+)?$")
_LIMIT_NAME = re.compile(r"max|limit|window|bits|prefix|mask|udp_payload|key_length|attr|buffer|array")
_AMOUNT_NAME = re.compile(r"len|size|count|cnt|bytes|octets|offset|items|\bnum|number[ _]?of|\bno\.? of")
_FURTHEST_VALUE = 32  # bytes between a length and the field that it measures
_VARIABLE = (Codec("varint"), Codec("ber"), Codec("quic"), Codec("lenenc"), DECIMAL)
_WORD = 4
_WIDEST = 8


class HintedBits(NamedTuple):
    bounds: Bounds
    layout: BitLayout
    names: list[str]


class HintedFields:
    """What a dissector says of one message."""

    def __init__(self, data: bytes, hints: Sequence[Hint]) -> None:
        self._data = data
        self.cuts = sorted({0, len(data), *(at for hint in hints for at in hint.bounds)})
        self.leaves: dict[Bounds, list[Hint]] = {}  # no boundary lies inside these, so they do not overlap
        self._starts: dict[int, list[int]] = {}  # of the hints of each size
        for hint in sorted(hints, key=lambda hint: hint.start):
            self._starts.setdefault(hint.end - hint.start, []).append(hint.start)
            if self.cuts[bisect_left(self.cuts, hint.start) + 1] == hint.end:
                self.leaves.setdefault(hint.bounds, []).append(hint)
        own = [hint for alike in self.leaves.values() for hint in alike]
        self.codecs = {hint: codec for hint in own if not hint.bits and (codec := self._codec(hint))}
        orders = Counter(codec.form for hint, codec in self.codecs.items() if codec.is_fixed and self._has_order(hint))
        self._orders = ("le", "be") if orders["le"] > orders["be"] else ("be", "le")
        for hint in own:
            if hint.bits or (hint in self.codecs and self.codecs[hint].is_fixed and not self._has_order(hint)):
                self._settle_order(hint)
        self.scalars = {hint.bounds: hint for hint in own if hint.type is HintType.SCALAR} | {
            hint.bounds: hint for hint in self.codecs if not hint.bits
        }

    def within(self, start: int, end: int) -> Iterator[Bounds]:
        """The leaves that have a byte in this range."""
        first, last = bisect_right(self.cuts, start) - 1, bisect_left(self.cuts, end)
        return (bounds for at in range(first, last) if (bounds := (self.cuts[at], self.cuts[at + 1])) in self.leaves)

    def is_amount(self, bounds: Bounds) -> bool:
        """Whether the leaf's name allows that it measures or counts something."""
        return any(_is_amount(hint.name, hint.label) for hint in self.leaves[bounds])

    def splits_scalar(self, at: int) -> bool:
        after = bisect_left(self.cuts, at)
        return self.cuts[after] != at and (self.cuts[after - 1], self.cuts[after]) in self.scalars

    def lengths(self) -> Iterator[FieldRange]:
        for hint, codec in self.codecs.items():
            if _is_length(hint.name, hint.label) and (rule := self._measured(hint)):
                yield FieldRange(hint.start, hint.end, Kind.LENGTH, codec, rule, hint.name)

    def bit_fields(self) -> Iterator[HintedBits]:
        """Where two fields share a bit, the narrower is taken. Bits that no field has make fields without a name."""
        for (start, end), alike in self.leaves.items():
            parts = [(self.codecs[hint], hint) for hint in alike if hint.bits and hint in self.codecs]
            owners: list[Hint | None] = [None] * (8 * (end - start)) if parts else []
            for codec, hint in sorted(parts, key=lambda part: part[0].mask.bit_count()):
                places = [at for at in range(len(owners)) if codec.mask >> at & 1]
                if codec.form == parts[0][0].form and not any(owners[at] for at in places):
                    owners[places[0] : places[-1] + 1] = [hint] * len(places)
            fields = [(hint.name if hint else "", len(list(own))) for hint, own in groupby(reversed(owners))]
            if len(fields) > 1:
                layout = BitLayout(tuple(width for _, width in fields), parts[0][0].form)
                yield HintedBits((start, end), layout, [name for name, _ in fields])

    def _codec(self, hint: Hint) -> Codec | None:
        size, value = hint.end - hint.start, hint.value
        if value is None or size > _WIDEST:
            return None
        written = self._data[hint.start : hint.end]
        for codec in (U8,) if size == 1 else (Codec("be", size), Codec("le", size)):
            if codec.encode(value) == written:
                return codec
        variable = (codec.matching(written, value) for codec in _VARIABLE if value >= 0)
        return next((codec for codec in variable if codec.encode(value) == written), None)

    def _has_order(self, hint: Hint) -> bool:
        written = self._data[hint.start : hint.end]
        return written != written[::-1]

    def _settle_order(self, hint: Hint) -> None:
        """Where both byte orders give the value, as for zero, that of the message's other numbers is taken."""
        size = hint.end - hint.start
        codecs = [U8] if size == 1 else [Codec("le" if order == "le" else "be", size) for order in self._orders]
        if not hint.bits:
            self.codecs[hint] = codecs[0]
            return
        mask, _ = _mask_and_bits(hint.bits)
        if not mask or mask >> 8 * size or "." in hint.bits.strip(".") or size > _WIDEST:
            return
        siblings = [_mask_and_bits(other.bits) for other in self.leaves[hint.bounds] if other.bits]
        for codec in codecs:
            whole, _ = codec.decode(self._data, hint.start) or (0, 0)
            if all(whole & own == bits for own, bits in siblings):
                self.codecs[hint] = replace(codec, mask=mask, rest=whole & ~mask)
                return

    def _measured(self, hint: Hint) -> Length | None:
        """Finds what a length field counts. A dissector does not say, so this goes by its other fields' boundaries."""
        value, _ = self.codecs[hint].decode(self._data, hint.start) or (0, 0)
        size = value if hint.value is None else hint.value
        if hint.end - hint.start == _WIDEST and not self._starting(size, hint.end, hint.end):
            return None  # so wide a number is mostly the size of a file
        if value and size % value == 0 and size >= value and (start := self._start_of(hint, size)) is not None:
            return Length(start, start + size, unit=size // value)  # a dissector may show words as bytes
        if not value:  # nothing shows what it measures, and a "size" is as often that of a file
            is_length = not (size or hint.bits or "size" in hint.name.lower())
            return Length(hint.end, hint.end) if is_length else None
        for plus in (0, -1):  # words, perhaps without the first
            if starts := self._holding(hint, (value - plus) * _WORD):
                return Length(starts[0], starts[0] + (value - plus) * _WORD, plus, _WORD)
        return None

    def _holding(self, hint: Hint, size: int) -> list[int]:
        starts = [*self._starting(size, hint.end - size, hint.start), *([0] if size == len(self._data) else [])]
        return starts if size > hint.end - hint.start else []

    def _starting(self, size: int, first: int, last: int) -> list[int]:
        starts = self._starts.get(size, [])
        return starts[bisect_left(starts, first) : bisect_right(starts, last)]

    def _start_of(self, hint: Hint, size: int) -> int | None:
        later = self._starting(size, hint.end, hint.end + _FURTHEST_VALUE)
        exact = [start for start in later if start == hint.end]
        following = [hint.end] if self._is_cut(hint.end + size) else []
        tail = len(self._data) - size
        to_the_end = [tail] if tail <= hint.end + _FURTHEST_VALUE and self._is_cut(tail) else []
        return next(iter([*exact, *self._holding(hint, size), *following, *later, *to_the_end]), None)

    def _is_cut(self, at: int) -> bool:
        return 0 <= at <= len(self._data) and self.cuts[bisect_left(self.cuts, at)] == at


def _mask_and_bits(pattern: str) -> tuple[int, int]:
    return int(pattern.replace("0", "1").replace(".", "0"), 2), int(pattern.replace(".", "0"), 2)


def _words(name: str, label: str) -> tuple[str, str]:
    return name.rpartition(".")[2].lower(), label.lower()


@lru_cache(maxsize=4096)
def _is_length(name: str, label: str) -> bool:
    words = _words(name, label)
    return any(map(_LENGTH_NAME.search, words)) and not any(map(_LIMIT_NAME.search, words))


def _is_amount(name: str, label: str) -> bool:
    return any(map(_AMOUNT_NAME.search, _words(name, label)))
