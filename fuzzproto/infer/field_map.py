"""A message during inference: which ranges of its bytes are which fields. In the end it becomes a tree of tokens."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

from fuzzproto.infer.text_tokens import atoms, text_groups
from fuzzproto.infer.token_tree import Bounds, FieldRange, build_tree, nested
from fuzzproto.session.model import (
    Address,
    Calculated,
    Kind,
    Leg,
    Length,
    Padding,
    Port,
    Span,
    Token,
    joined,
    underived,
    walk,
)
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.text import as_text

_FREE, _TEXT, _CLAIMED = 0, 1, 2


class FieldMap:
    """The fields found so far in one message. The first claim on a byte wins, so make the surest guesses first.

    As in `FlatMessage.expanded`, the plain form of each encoded group follows the message's own bytes in `data`.
    """

    def __init__(self, data: bytes) -> None:
        self.data, self.size = data, len(data)
        self.leaves: dict[Bounds, FieldRange] = {}
        self.layers: dict[Bounds, Bounds] = {}  # for each encoded group, where its plain form stands
        self.typed: dict[Bounds, str] = {}  # the format of each typed value, which may become a group or a leaf
        self._groups: list[FieldRange] = []
        self._empty_padding: dict[int, FieldRange] = {}
        self._use = bytearray(len(data))
        self._cuts = {0, len(data)}
        self._names: dict[Bounds, str] = {}
        self._first_id = 0

    @staticmethod
    def of(leg: Leg) -> "FieldMap":
        """The field map of a leg that is already tokenized. Tokens that stay as they are keep their ids."""
        leg = _without_empty_layers(leg)
        flat = FlatMessage(leg)
        field_map = FieldMap(flat.expanded)
        field_map.size, field_map._first_id = len(flat.recorded), max(flat.tokens) + 1
        for token in walk(leg.tokens):
            rule = token.rule
            if isinstance(rule, Span):
                (first, _), (_, last) = flat.extent(rule.first), flat.extent(rule.last)
                rule = replace(rule, first=first, last=last)
            bounds = flat.extent(token.id)
            field = FieldRange(*bounds, token.kind, token.codec, rule, token.name, token, encoding=token.encoding)
            if isinstance(rule, Padding):
                lengths = (item for item in flat.covering(token.id) if isinstance(item.rule, Length))
                field = field._replace(is_counted=any(flat.offsets[item.start] == rule.first for item in lengths))
            if token.encoding:
                _, start, end = flat.layers[token.id]
                field_map.layers[bounds] = flat.offsets[start], flat.offsets[end]
            if token.children and not token.encoding:
                field_map._groups.append(field)
            else:
                field_map._put(field)
        return field_map

    def embed(self, start: int, end: int, encoding: str, plain: "FieldMap") -> Bounds | None:
        """Claims a range as an encoded group, and appends its plain form with the fields that are known of it.

        Returns where that now stands, or None if the range conflicts with an earlier claim or cut.
        """
        if not plain.data or not self.claim(FieldRange(start, end, Kind.GROUP, encoding=encoding)):
            return None
        return self.attach((start, end), plain)

    def attach(self, group: Bounds, plain: "FieldMap") -> Bounds:
        """Appends the plain form of an encoded group that is already claimed."""
        by = len(self.data)

        def moved(bounds: Bounds) -> Bounds:
            return bounds[0] + by, bounds[1] + by

        self.data += plain.data
        self._use += plain._use
        self._cuts.update(at + by for at in plain._cuts)
        self._groups += [group.shifted(by) for group in plain._groups]
        self.leaves |= {moved(bounds): leaf.shifted(by) for bounds, leaf in plain.leaves.items()}
        self._empty_padding |= {at + by: padding.shifted(by) for at, padding in plain._empty_padding.items()}
        self.typed |= {moved(bounds): name for bounds, name in plain.typed.items()}
        self._names |= {moved(bounds): name for bounds, name in plain._names.items()}
        self.layers[group] = moved((0, plain.size))
        self.layers |= {moved(holder): moved(bounds) for holder, bounds in plain.layers.items()}
        return self.layers[group]

    def is_cut(self, at: int) -> bool:
        return at in self._cuts

    def is_free(self, start: int, end: int) -> bool:
        return _CLAIMED not in self._use[start:end]

    def masked(self, filler: bytes) -> bytes:
        """The data, with this byte in the place of each claimed one."""
        data = bytearray(self.data)
        for start, end in self.leaves:
            data[start:end] = filler * (end - start)
        return bytes(data)

    def claims(self, start: int, end: int) -> list[tuple[int, int]]:
        """The bounds of the claimed leaves within a range."""
        return (
            []
            if self.is_free(start, end)
            else [(first, last) for first, last in self.leaves if start <= first < last <= end]
        )

    def free_ranges(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The stretches that are neither claimed nor known to be text."""
        while (start := self._use.find(_FREE, start, end)) >= 0:
            stop = min(found % (end + 1) for found in (self._use.find(use, start, end) for use in (_TEXT, _CLAIMED)))
            yield start, stop
            start = stop

    def claim(self, field: FieldRange) -> bool:
        """Makes the field a leaf. Returns False if it conflicts with an earlier claim or cut."""
        bounds = (field.rule.first, field.rule.last) if isinstance(field.rule, Span) else ()
        inside = range(field.start + 1, field.end)
        if not self.is_free(field.start, field.end) or not self._cuts.isdisjoint(inside):
            return False
        if not all(self._can_cut(at) and at not in inside for at in bounds):
            return False
        self._put(field)
        return True

    def replace(self, old: FieldRange, new: FieldRange) -> None:
        """Puts a field in the place of a leaf that ends where it does, unless that would break another claim."""
        rules = (leaf.rule for leaf in self.leaves.values() if leaf is not old and isinstance(leaf.rule, Span))
        if new.start != old.start and any(new.start < at < new.end for rule in rules for at in (rule.first, rule.last)):
            return
        bounds = (new.rule.first, new.rule.last) if isinstance(new.rule, Span) else ()
        if self.is_free(new.start, old.start) and all(map(self._can_cut, bounds)):
            del self.leaves[old.bounds]
            self._use[old.start : old.end] = bytes(old.end - old.start)
            self._cuts.difference_update(range(new.start + 1, new.end))
            self._put(new)

    def release(self, start: int, end: int) -> bool:
        """Frees a range of a tokenized leg for a new claim.

        Returns False if that would break a derived or frozen token.
        """
        if self.is_free(start, end):
            return True
        touched = [leaf for leaf in self.leaves.values() if leaf.start < end and start < leaf.end]
        rules = [leaf.rule for leaf in self.leaves.values() if isinstance(leaf.rule, Span)]
        if any(leaf.rule or leaf.encoding or not leaf.origin or leaf.origin.frozen for leaf in touched):
            return False
        if any(start < at < end for rule in rules for at in (rule.first, rule.last)):
            return False
        for leaf in touched:
            del self.leaves[leaf.start, leaf.end]
            is_text = leaf.origin and leaf.origin.is_text
            self._use[leaf.start : leaf.end] = bytes([_TEXT if is_text else _FREE]) * (leaf.end - leaf.start)
        self._cuts.difference_update(range(start + 1, end))
        return True

    def force(self, field: FieldRange) -> bool:
        """Makes a field of a tokenized leg a leaf, in the place of the guesses that conflict with it.

        Returns False if one of those is more than a guess.
        """
        bounds = (field.rule.first, field.rule.last) if isinstance(field.rule, Span) else ()
        if any(field.start < at < field.end for at in bounds):
            return False

        def is_in_the_way(leaf: FieldRange) -> bool:
            ends = (leaf.rule.first, leaf.rule.last) if isinstance(leaf.rule, Span) else ()
            return (
                (leaf.start < field.end and field.start < leaf.end)
                or any(leaf.start < at < leaf.end for at in bounds)
                or any(field.start < at < field.end for at in ends)
            )

        conflicts = list(filter(is_in_the_way, self.leaves.values()))
        for leaf in conflicts:
            is_inside = field.start <= leaf.start and leaf.end <= field.end
            is_sure = isinstance(leaf.rule, Calculated | Port | Address) or (leaf.encoding and not is_inside)
            if is_sure or (leaf.origin and leaf.origin.frozen):
                return False
        for leaf in conflicts:
            del self.leaves[leaf.bounds]
            is_text = leaf.origin and leaf.origin.is_text
            self._use[leaf.start : leaf.end] = bytes([_TEXT if is_text else _FREE]) * (leaf.end - leaf.start)
            if leaf.bounds == field.bounds and not (leaf.encoding or field.encoding):
                field = field._replace(origin=leaf.origin, name=leaf.name)
        for at, padding in list(self._empty_padding.items()):
            if is_in_the_way(padding) or field.bounds == padding.bounds:
                del self._empty_padding[at]
        self._cuts.difference_update(range(field.start + 1, field.end))
        self._put(field)
        return True

    def fields(self) -> list[FieldRange]:
        return [*self._groups, *self.leaves.values()]

    def retain(self, stays: Callable[[FieldRange], bool]) -> None:
        """Removes the other fields of a tokenized leg, and their boundaries."""
        leaves, self.leaves = [*self.leaves.values(), *self._empty_padding.values()], {}
        self._groups = list(filter(stays, self._groups))
        self._use, self._cuts = bytearray(len(self.data)), {0, self.size, len(self.data)}
        for leaf in leaves:
            if leaf.origin and stays(leaf):
                self._put(leaf)
            elif leaf.origin and leaf.origin.is_text:
                self._use[leaf.start : leaf.end] = bytes([_TEXT]) * (leaf.end - leaf.start)

    def carve(self, start: int, end: int, name: str, as_leaf: bool) -> None:
        """Forces a range of a tokenized leg to become one named token, and removes the fields that conflict with it."""

        def crosses(first: int, last: int) -> bool:
            return first < start < last < end or start < first < end < last

        def is_in_the_way(leaf: FieldRange) -> bool:
            spans = (leaf.rule.first, leaf.rule.last) if isinstance(leaf.rule, Span) else (0, 0)
            is_split = leaf.start < start < leaf.end or leaf.start < end < leaf.end
            is_inside = start <= leaf.start < end or any(start < at < end for at in spans)
            return is_split or crosses(*spans) or (as_leaf and is_inside)

        for leaf in list(filter(is_in_the_way, self.leaves.values())):
            del self.leaves[leaf.bounds]
            is_text = leaf.origin and leaf.origin.is_text
            self._use[leaf.start : leaf.end] = bytes([_TEXT if is_text else _FREE]) * (leaf.end - leaf.start)
        self._groups = [group for group in self._groups if not crosses(*group.bounds)]
        self._cuts.update((start, end))
        self._names[start, end] = name
        if as_leaf:
            self._cuts.difference_update(range(start + 1, end))
            self._put(FieldRange(start, end, Kind.BLOB if as_text(self.data[start:end]) is None else Kind.STRING))
        else:
            self._groups.append(FieldRange(start, end, Kind.GROUP, name=name))

    def cut(self, at: int) -> None:
        """Puts a token boundary here, unless that is inside a claimed leaf."""
        if self._can_cut(at):
            self._cuts.add(at)

    def group(self, start: int, end: int, typed: str = "") -> None:
        """Proposes a group. It is `typed` if it is one whole value of that self-describing format.

        Of two that cross, the earlier is kept, and one that ends inside a claimed leaf is dropped.
        """
        self._groups.append(FieldRange(start, end, Kind.GROUP))
        if typed:
            self.typed[start, end] = typed

    def name(self, start: int, end: int, name: str) -> None:
        """Names the token that has exactly this range, if the finished tree has one."""
        if name:
            self._names.setdefault((start, end), name)

    def mark_text(self, start: int, end: int) -> None:
        self._use[start:end] = self._use[start:end].replace(bytes([_FREE]), bytes([_TEXT]))
        self.cut(start)
        self.cut(end)
        self.group(start, end)
        for bounds in text_groups(self.data, start, end):
            self.group(*bounds)

    def _put(self, field: FieldRange) -> None:
        if isinstance(field.rule, Padding) and field.start == field.end:
            self._empty_padding[field.start] = field
        else:
            self.leaves[field.start, field.end] = field
        self._use[field.start : field.end] = bytes([_CLAIMED]) * (field.end - field.start)
        self._cuts.update((field.start, field.end))
        if isinstance(rule := field.rule, Span):
            self._cuts.update((rule.first, rule.last))
            if rule.first == rule.last:  # an empty value is still a place to put bytes
                self.leaves.setdefault((rule.first, rule.last), FieldRange(rule.first, rule.last, Kind.BLOB))

    def _can_cut(self, at: int) -> bool:
        return at in self._cuts or (0 < at < len(self.data) and self._use[at] != _CLAIMED)

    def build(self) -> tuple[Token, ...]:
        groups = nested([group for group in self._groups if self._can_cut(group.start) and self._can_cut(group.end)])
        cuts = self._cuts.union(*(group.bounds for group in groups))
        by_range = {
            group.bounds: group
            for group in groups
            if group.bounds != (0, self.size) or group.origin or group.name or group.bounds in self.typed
        }
        for start, end in pairwise(sorted(cuts)):
            if (use := self._use[start]) == _TEXT and as_text(self.data[start:end]) is not None:
                for first, last, kind, codec in atoms(self.data, start, end):
                    by_range[first, last] = FieldRange(first, last, kind, codec)
            elif use != _CLAIMED:
                by_range[start, end] = FieldRange(start, end, Kind.BLOB)
        by_range |= self.leaves
        for bounds in self.typed.keys() & by_range.keys():
            by_range[bounds] = by_range[bounds]._replace(typed=self.typed[bounds])
        for bounds in self._names.keys() & by_range.keys():
            by_range[bounds] = by_range[bounds]._replace(name=self._names[bounds])
        fields, layers = [*by_range.values(), *self._empty_padding.values()], dict(self.layers)
        for holder in sorted(self.layers, key=self.layers.__getitem__):
            if not (holder in by_range and by_range[holder].encoding):  # it was carved away, or its own holder was
                fields = list(_without_layer(fields, *layers.pop(holder)))
                by_range = {field.bounds: field for field in fields}
        return build_tree(self.data, fields, self._first_id, layers)


def _without_empty_layers(leg: Leg) -> Leg:
    """An empty plain form has no range of its own, so its group becomes the bytes that it is sent as."""
    empty = [token for token in walk(leg.tokens) if token.encoding and not joined(token.children)]
    lost = {inner.id for token in empty for inner in walk(token.children)}

    def changed(token: Token) -> Token:
        if token in empty:
            return Token(token.id, Kind.BLOB, token.data, name=token.name, frozen=token.frozen)
        if isinstance(token.rule, Span) and token.rule.first in lost:
            return underived(token)
        return replace(token, children=tuple(map(changed, token.children)))

    return replace(leg, tokens=tuple(map(changed, leg.tokens))) if empty else leg


def _without_layer(fields: list[FieldRange], start: int, end: int) -> Iterator[FieldRange]:
    for field in fields:
        if start < field.end <= end:
            continue
        if isinstance(field.rule, Span) and start < field.rule.last <= end:
            field = field._replace(kind=Kind.NUMBER, rule=None)
        yield field
