"""Adds what a Wireshark dissector knows to messages that inference has already tokenized.

A dissector may be coarse or silent about much of a message. So an inferred field goes only where the dissector reads
its bytes as something else.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.hinted_fields import HintedBits, HintedFields
from fuzzproto.infer.pdml import Hint, HintType
from fuzzproto.infer.text_tokens import is_text_message, text_end
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.session.encodings import encoding_named
from fuzzproto.session.model import Count, Kind, Leg, Length, Token

_WIDEST_NUMBER = 4  # wider ones are mostly ids and times, which are better mutated as bytes
_WIDEST_TAG = 4  # of an element, in front of its length


def with_hints(leg: Leg, hints: Sequence[Hint], echoed: Collection[int] = ()) -> Leg:
    """The tokens that are `echoed` stay as they are. Text only gets names, since its hints are coarser than words."""
    if not hints:
        return leg
    if is_text_message(data := leg.data):
        names = {hint.bounds: hint.name for hint in reversed(hints) if hint.name}
        return replace(leg, tokens=_named(leg.tokens, 0, names)[0])
    field_map = FieldMap.of(leg)
    _HintMerge(field_map, HintedFields(data, hints), echoed).apply(hints)
    for hint in hints:  # the outer ones come first
        if not hint.bits or hint.bounds not in field_map.layers:
            field_map.name(hint.start, hint.end, hint.name)
    return replace(leg, tokens=field_map.build())


def _named(tokens: tuple[Token, ...], at: int, names: Mapping[Bounds, str]) -> tuple[tuple[Token, ...], int]:
    """Returns the tokens with the names of their ranges, and the offset behind them."""
    named, is_changed = [], False
    for token in tokens:
        is_leaf = token.encoding or not token.children
        children, end = (token.children, at + len(token.data)) if is_leaf else _named(token.children, at, names)
        if (name := names.get((at, end))) or children is not token.children:
            token, is_changed = replace(token, children=children, name=name or token.name), True
        named.append(token)
        at = end
    return tuple(named) if is_changed else tokens, at


class _HintMerge:
    """Takes back the inferred fields that hints may improve on, and then claims both kinds, the surest first."""

    def __init__(self, field_map: FieldMap, hinted: HintedFields, echoed: Collection[int]) -> None:
        self._map, self._hinted, self._echoed = field_map, hinted, echoed
        self._fields = [field for field in field_map.fields() if field.start < field_map.size]
        self._typed = bytearray(field_map.size)  # a self-describing format needs no dissector
        for field in self._fields:
            if field.origin and field.origin.typed:
                self._typed[field.start : field.end] = b"\1" * (field.end - field.start)
        open_to_doubt = [field for field in self._fields if field.rule and not self._is_certain(field)]
        self._wrong = [field for field in open_to_doubt if self._is_contradicted(field)]
        self._doubted = {field.bounds: field for field in open_to_doubt if self._is_doubted(field)}
        self._doubted |= {field.bounds: field for field in self._wrong}
        spans = [(field, field.rule) for field in self._wrong if isinstance(field.rule, Length)]
        self._wrong_groups = {
            (start, rule.last)
            for field, rule in spans
            for start in (rule.first, *range(field.start - _WIDEST_TAG, field.end))
        }
        counters = (field for field in self._fields if field.kind is Kind.COUNTER)
        self._counters = {field.bounds: whole for field in counters if (whole := self._whole_counter(field))}
        self._wrong_cuts = {at for field in self._wrong for at in field.bounds}.union(*self._wrong_groups)

    def apply(self, hints: Sequence[Hint]) -> None:
        field_map, hinted = self._map, self._hinted
        counted = [self._elements(field.rule) for field in self._fields if isinstance(field.rule, Count)]
        field_map.retain(self._stays)
        for field in hinted.lengths():
            if field_map.claim(field):
                field_map.name(*field.bounds, field.name)
        for field in self._counters.values():
            field_map.claim(field)
        for field in self._doubted.values():
            if field not in self._wrong:
                field_map.claim(field)
        for bits in hinted.bit_fields():
            self._claim_bits(bits)
        self._claim_values()
        for at in hinted.cuts:
            field_map.cut(at)
        self._restore_leaves()
        for bounds in (bounds for elements in counted for bounds in elements):
            field_map.group(*bounds)
        for hint in hints:
            is_leaf = hint.bounds in hinted.scalars
            if not (is_leaf or self._is_typed(*hint.bounds) or any(_regroups(hint.bounds, each) for each in counted)):
                field_map.group(*hint.bounds)

    def _is_typed(self, start: int, end: int) -> bool:
        return start < end and bool(self._typed[start] and self._typed[end - 1])

    def _is_certain(self, field: FieldRange) -> bool:
        token = field.origin
        if not token or field.start >= self._map.size or token.id in self._echoed or token.frozen or field.encoding:
            return True
        if isinstance(field.rule, Length | Count) and field.rule.last > self._map.size:  # it covers a plain form
            return True
        return self._is_typed(*field.bounds) or not isinstance(field.rule, Length | Count | None)

    def _is_contradicted(self, field: FieldRange) -> bool:
        """Whether the dissector reads a length's or a count's bytes as something else."""
        hinted, rule = self._hinted, field.rule
        assert isinstance(rule, Length | Count)
        for start, end in hinted.within(*field.bounds):
            if hinted.is_amount((start, end)) and ((start, end) in hinted.scalars or (start, end) == field.bounds):
                continue
            if (start, end) in hinted.scalars or field.start < start or end < field.end:
                return True
            is_text = any(hint.type is HintType.TEXT for hint in hinted.leaves[start, end])
            if is_text and not (field.codec and field.codec.is_text):
                return True
            if start < field.start and field.end < end < rule.last:  # it would measure past the field that holds it
                return True
        return False

    def _is_doubted(self, field: FieldRange) -> bool:
        """Whether it should give way to a length that the dissector has in the same place."""
        hinted, rule = self._hinted, field.rule
        assert isinstance(rule, Length | Count)
        if hinted.splits_scalar(rule.first) or hinted.splits_scalar(rule.last):
            return True
        return any(bounds != field.bounds and bounds in hinted.scalars for bounds in hinted.within(*field.bounds))

    def _whole_counter(self, field: FieldRange) -> FieldRange | None:
        """Inference sees only the bytes that change. A dissector has the whole number, of which they are the lowest."""
        bounds = next(self._hinted.within(*field.bounds), field.bounds)
        codec = self._hinted.codecs.get(self._hinted.scalars[bounds]) if bounds in self._hinted.scalars else None
        if not (codec and codec.is_fixed and field.origin) or field.origin.id in self._echoed:
            return None
        start, end = bounds
        is_lowest = (
            start < field.start and field.end == end if codec.form == "be" else start == field.start < field.end < end
        )
        others = (each for each in self._map.claims(start, end) if each != field.bounds)
        if not is_lowest or self._is_typed(start, end) or not all(map(self._is_plain, others)):
            return None
        return FieldRange(start, end, Kind.COUNTER, codec, field.rule)

    def _is_plain(self, bounds: Bounds) -> bool:
        return not self._map.leaves[bounds].rule and not self._is_certain(self._map.leaves[bounds])

    def _stays(self, field: FieldRange) -> bool:
        if field.kind is Kind.COUNTER and field.bounds in self._counters:
            return False
        if self._is_certain(field):
            return True
        if field.kind is Kind.GROUP:
            return field.bounds not in self._wrong_groups and not self._crosses_leaf(*field.bounds)
        return bool(field.rule) and field.bounds not in self._doubted

    def _crosses_leaf(self, start: int, end: int) -> bool:
        edges = (*self._hinted.within(start, start + 1), *self._hinted.within(end - 1, end))
        return any(first < start < last < end or start < first < end < last for first, last in edges)

    def _claim_bits(self, bits: HintedBits) -> None:
        start, end = bits.bounds
        if not self._map.is_free(start, end):
            return
        plain = FieldMap(encoding_named(bits.layout.name).decode(self._map.data[start:end]))
        codecs = bits.layout.codecs
        for at, codec, name in zip(accumulate((codec.width for codec in codecs), initial=0), codecs, bits.names):  # noqa: B905
            plain.claim(FieldRange(at, at + codec.width, Kind.NUMBER, codec, name=name))
        self._map.embed(start, end, bits.layout.name, plain)

    def _claim_values(self) -> None:
        for (start, end), hint in self._hinted.scalars.items():
            codec = self._hinted.codecs.get(hint) if end - start <= _WIDEST_NUMBER else None
            self._map.claim(FieldRange(start, end, Kind.NUMBER if codec else Kind.BLOB, codec))

    def _restore_leaves(self) -> None:
        """Brings back the plain leaves that the hints leave room for, and finds the text in the dissector's own."""
        field_map, data = self._map, self._map.data
        for field in self._fields:
            if field.kind is Kind.BLOB:
                for at in set(field.bounds) - self._wrong_cuts:
                    field_map.cut(at)
            elif field.kind is not Kind.GROUP and not field.rule and field.start < field.end:
                field_map.claim(field)
        for (start, end), hints in self._hinted.leaves.items():
            is_text = any(hint.type is HintType.TEXT for hint in hints) and text_end(data, start, end) == end
            if is_text and next(field_map.free_ranges(start, end), None):
                field_map.mark_text(start, end)

    def _elements(self, rule: Count) -> list[Bounds]:
        inside = (field.bounds for field in self._fields if rule.first <= field.start < field.end <= rule.last)
        elements: list[Bounds] = []
        for start, end in sorted(set(inside) - {(rule.first, rule.last)}, key=lambda each: (each[0], -each[1])):
            if not elements or start >= elements[-1][1]:
                elements.append((start, end))
        return elements or [(rule.first, rule.last)]


def _regroups(group: Bounds, elements: Sequence[Bounds]) -> bool:
    """Whether a group would hold only some of the elements that a count counts."""
    (start, end), first, last = group, elements[0][0], elements[-1][1]
    if end <= first or last <= start or (start <= first and last <= end):
        return False
    return not any(own_start <= start and end <= own_end for own_start, own_end in elements)
