"""Divides a message into fields as a construct definition parses it.

Lengths, counts and checksums are found by running the definition's expressions, and noting which fields they read.
"""

from collections.abc import Callable, Iterator
from typing import Any

import construct

from fuzzproto.infer.layouts.bit_parts import packed
from fuzzproto.infer.layouts.construct_trace import ParseNode, trace_parse
from fuzzproto.infer.layouts.construct_wrappers import (
    TRANSFORMS,
    Decoder,
    as_bytes,
    bit_members,
    bitwise_member,
    byte_order_mark,
    decoder_of,
    encoding_of,
    moved,
)
from fuzzproto.infer.layouts.parts import PROBE_SIZE, Part, padded, tiled, unit_of
from fuzzproto.session.checksums import checksum_named
from fuzzproto.session.encodings import decoded
from fuzzproto.session.model import Padding
from fuzzproto.session.numbers import Codec

_LISTS = (construct.Array, construct.GreedyRange, construct.RepeatUntil)
_GROUPS = (construct.Struct, construct.Sequence, construct.FocusedSeq, *_LISTS)
_SAMPLE = bytes(range(1, 40))
_LARGEST_HEADER = 64


def read(layout: Any, data: bytes) -> Part:
    source = getattr(layout, "defersubcon", None) or layout  # if it is compiled, with or without a name
    return _PartBuilder(data).whole(trace_parse(source, data), "")


class _PartBuilder:
    """Turns the nodes of a traced parse into parts, and then finds the relations between them.

    The plain form of an encoded group has a builder of its own.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._fields: dict[tuple[int, str], list[Part]] = {}  # by the id of their context, and their name
        self._dependent: list[tuple[ParseNode, Part]] = []  # those with an expression that may read other fields
        self._in_units: list[tuple[Part, Part, int]] = []  # a prefix, its content and its unit
        self._pointers: list[tuple[ParseNode, Part]] = []

    def whole(self, node: ParseNode, name: str) -> Part:
        parts = self.parts(node, name)
        parts = parts[0].children if len(parts) == 1 and not parts[0].is_leaf and not parts[0].name else parts
        whole = Part(0, len(self._data), "", tiled(parts, 0, len(self._data), "trailing"))
        self._relate(whole)
        return whole

    def parts(self, node: ParseNode, name: str) -> list[Part]:
        """`name` is that of the nearest named field around the node."""
        layout = node.layout
        if isinstance(layout, construct.Renamed) and layout.name:
            parts = self._fields[id(node.context), layout.name] = self.parts(node.children[0], layout.name)
            return [*parts[:-1], _one(parts[-1:], layout.name, keeps_name=True)] if parts else []
        parts = self._own_parts(node, name)
        if parts and _is_dependent(layout):
            parts = [_one(parts, name)]
            self._dependent.append((node, parts[0]))
        return parts

    def _own_parts(self, node: ParseNode, name: str) -> list[Part]:
        layout = node.layout
        if isinstance(layout, construct.RestreamData):
            return self._restreamed(node, name)
        if isinstance(layout, construct.Pointer) and (target := self.parts(node.children[0], name)):
            self._pointers.append((node, _one(target, name)))
        if node.start == node.end:
            can_hold_bytes = isinstance(layout, construct.Bytes | construct.Const) or layout is construct.GreedyBytes
            return [Part(node.start, node.end, name)] if can_hold_bytes else []
        if not node.children:
            return [Part(node.start, node.end, name, codec=_codec(layout, node.end - node.start))]
        if isinstance(layout, construct.Prefixed):
            return self._prefixed(node, name)
        if isinstance(layout, TRANSFORMS):
            return [self._transformed(node, name)]
        if isinstance(layout, _LISTS):
            elements = [_one(own, name) for child in node.children if (own := self.parts(child, name))]
            return [Part(node.start, node.end, name, tiled(elements, node.start, node.end, name))]
        if padding := _padding_of(node):
            inner, alignment, fill = padding
            content = _one(tiled(self.parts(inner, name), inner.start, inner.end, name), name, node.start)
            return [padded(content, node.end, alignment, self._data, fill)]
        own = [part for child in node.children for part in self.parts(child, name)]
        if isinstance(layout, construct.Adapter):
            self._adapt(node, own)
        parts = tiled(own, node.start, node.end, name)
        return [_one(parts, name)] if isinstance(layout, _GROUPS) or parts != own else parts

    def _prefixed(self, node: ParseNode, name: str) -> list[Part]:
        (length,) = self.parts(node.children[0], f"{name} length")
        content = _one(tiled(self.parts(node.children[1], name), length.end, node.end, name), name, length.end)
        if (unit := _prefix_unit(node, length, self._data)) == 1:
            length.measure([content], self._data)
        else:
            self._in_units.append((length, content, unit))
        return [length, content]

    def _transformed(self, node: ParseNode, name: str) -> Part:
        if bitwise := bitwise_member(node):
            return self._bit_fields(node, *bitwise, name)
        part = Part(node.start, node.end, name, codec=_codec(node.layout, node.end - node.start))
        if (decode := decoder_of(node)) and (plain := as_bytes(decode(self._bytes(part)))):
            self._encode(part, plain, decode, node.children[0])
        return part

    def _bit_fields(self, node: ParseNode, member: ParseNode, is_swapped: bool, name: str) -> Part:
        members = list(bit_members(member, name))
        fields = [Part(0, 0, each.name, bits=each.width) for each in members]
        holders = list(packed(fields, node.start, self._data, "le" if is_swapped else "be"))
        for field, around in (
            (field, around) for field, each in zip(fields, members, strict=True) for around in each.nodes
        ):
            if isinstance(around.layout, construct.Renamed):
                self._fields[id(around.context), around.layout.name] = [field]
            elif isinstance(around.layout, construct.Rebuild):
                self._dependent.append((around, field))
        if len(holders) == 1 and holders[0].encoding and name:
            holders[0].name = name
        return _one(tiled(holders, node.start, node.end, name), name)

    def _adapt(self, node: ParseNode, parts: list[Part]) -> None:
        """An adapter that turns bytes or text into other bytes or text may be an encoding."""
        written, plain = as_bytes(node.children[0].value), as_bytes(node.value)
        if not (written and plain and written != plain and (decode := decoder_of(node))):
            return
        if not (leaf := self._leaf_with(parts, written)):
            return
        if (encoding := byte_order_mark(node.layout, written)) and decoded(encoding, written[2:]) == plain:
            leaf.children = [
                Part(leaf.start, leaf.start + 2, "byte order mark"),
                Part(leaf.start + 2, leaf.end, leaf.name),
            ]
            leaf.children[1].encode(encoding, plain)
        else:
            self._encode(leaf, plain, decode, None)

    def _restreamed(self, node: ParseNode, name: str) -> list[Part]:
        """RestreamData parses what a member of its own has read, or what an expression makes of an earlier field."""
        *readers, member = node.children
        parts = [part for reader in readers for part in self.parts(reader, name)]
        function = node.layout.datafunc
        if readers:
            sources, plain = parts, readers[0].value
        elif callable(function):
            sources, plain = list(self._read_by(function, node.context)), function(node.context)
        else:
            return []
        if not isinstance(plain, bytes) or not plain:
            return parts
        encoded = (each for source in sources for each in source.walk_sent() if each.plain == plain)
        if leaf := self._leaf_with(sources, plain):
            leaf.children = tiled(self.parts(moved(member, leaf.start), name), leaf.start, leaf.end, leaf.name)
        elif group := next(encoded, None):
            group.children = _PartBuilder(plain).whole(member, name).children
        elif not readers and len(sources) == 1 and not sources[0].children:
            self._encode(sources[0], plain, lambda data: function(_Spy(node.context, (), [], lambda _: data)), member)
        return parts

    def _encode(self, leaf: Part, plain: bytes, decode: Decoder, member: ParseNode | None) -> None:
        if encoding := encoding_of(self._bytes(leaf), plain, decode):
            leaf.encode(encoding, plain, _PartBuilder(plain).whole(member, leaf.name).children if member else ())

    def _bytes(self, part: Part) -> bytes:
        return self._data[part.start : part.end]

    def _leaf_with(self, parts: list[Part], data: bytes) -> Part | None:
        leaves = (each for part in parts for each in part.walk_sent() if not each.children and not each.codec)
        return next((leaf for leaf in leaves if self._bytes(leaf) == data), None)

    def _relate(self, whole: Part) -> None:
        placed = [(node, target) for node, target in self._pointers if _placed(target, whole)]
        own = {each for part in whole.walk_sent() for each in (part, *part.children) if each is part or each.bits}
        for length, content, unit in self._in_units:
            length.measure_in_units(content, whole, self._data, unit)
        for node, part in self._dependent:
            if size := _size_of(node.layout):
                for source in own.intersection(self._read_by(size, node.context)):
                    self._relate_size(source, _slope(size, node.context, _next) or 0, node, part, whole)
        for node, target in placed:
            if callable(offset := node.layout.offset) and _slope(offset, node.context, _next) == 1:
                before = [leaf for leaf in whole.leaves_between(0, target.start) if leaf.start < target.start]
                for source in own.intersection(self._read_by(offset, node.context)):
                    source.measure(before, self._data)
        for node, part in self._dependent:
            if isinstance(node.layout, construct.Rebuild) and callable(node.layout.func):
                self._relate_rebuilt(node, part, whole)
            elif isinstance(node.layout, construct.Checksum):
                self._relate_checksum(node, part, whole)

    def _relate_size(self, source: Part, slope: int, node: ParseNode, part: Part, whole: Part) -> None:
        """For a field that gives a part its size, as in Bytes(this.words * 4 - 4) or Array(this.count, ...)."""
        if isinstance(node.layout, construct.Array):
            source.count(part.children if slope == 1 else (), self._data)
        elif slope > 0:
            source.measure_in_units(part, whole, self._data, slope)

    def _relate_rebuilt(self, node: ParseNode, part: Part, whole: Part) -> None:
        """Tells whether a Rebuild is a count, a length or a checksum, by how it responds to changed inputs."""
        function, data = node.layout.func, self._data
        sources = sorted(self._read_by(function, node.context), key=lambda source: source.start)
        if not sources:
            return
        step = _slope(function, node.context, lambda value: value + value[-1:] if isinstance(value, list) else value)
        is_element_size = any(step == last.end - last.start for last in sources[0].children[-1:])
        unit = unit_of((_slope(function, node.context, _longer) or 0) / len(sources))
        if step == 1:
            part.count(sources[0].children, data)
        elif is_element_size or unit == 1:
            is_decoded = len(sources) == 1 and sources[0].plain  # then the expression sees its plain form
            part.measure(sources[0].children if is_decoded else sources, data)
        elif unit and len(sources) == 1:
            part.measure_in_units(sources[0], whole, data, unit)
        if not part.bits:
            part.check(whole.leaves_between(sources[0].start, sources[-1].end), data)
        extra = (part.value(data) or 0) - (sources[-1].end - sources[0].start)
        if 0 <= extra <= _LARGEST_HEADER and any(source.children for source in sources):  # len(X.build(...))
            part.measure(sources, data)

    def _relate_checksum(self, node: ParseNode, part: Part, whole: Part) -> None:
        layout = node.layout
        covered = layout.bytesfunc(node.context)
        start = self._data.rfind(covered, 0, part.start) if isinstance(covered, bytes) else -1
        start = self._data.find(covered) if start < 0 and isinstance(covered, bytes) else start
        if start < 0:
            return

        def digest(content: bytes) -> bytes:
            return bytes(layout.checksumfield.build(layout.hashfunc(content)))

        def is_same(name: str) -> bool:
            return checksum_named(name).compute(_SAMPLE) in (
                int.from_bytes(digest(_SAMPLE), order) for order in ("big", "little")
            )

        end = start + len(covered)
        part.check(whole.leaves_between(start, end), self._data, is_same)
        named = [each for each in whole.walk_sent() if (each.start, each.end) == (start, end) and each.name]
        if not part.rule and not part.children and part.name and (named or (start, end) == (0, part.start)):
            part.digest, part.covers = digest, named[:1]

    def _read_by(self, function: Callable[[Any], Any], context: Any) -> Iterator[Part]:
        """The fields that an expression reads. For `this.head.size` that is `size`, and not also `head`."""
        paths: list[tuple[Any, ...]] = []
        try:
            function(_Spy(context, (), paths, lambda value: value))
        except Exception:  # it may be written for building alone
            return
        for holder, name, *inner in dict.fromkeys(paths):
            if not any(
                other[: len(inner) + 2] == (holder, name, *inner) and len(other) > len(inner) + 2 for other in paths
            ):
                for part in self._fields.get((holder, name), ())[-1:]:
                    yield _unpadded(next((each for each in part.walk() if each.name in inner[-1:]), part))


class _Spy:
    """Stands in for a context: notes the fields that an expression reads, and may change their values."""

    def __init__(self, target: Any, path: tuple[Any, ...], paths: list[Any], change: Callable[[Any], Any]) -> None:
        self.__state = target, path, paths, change

    def __getitem__(self, key: str) -> Any:
        target, path, paths, change = self.__state
        value = target[key]
        if key in ("_", "_root") and not path:
            return _Spy(value, (), paths, change)
        paths.append(path := (*(path or [id(target)]), key))
        return _SpiedContainer(value, _Spy(value, path, paths, change)) if isinstance(value, dict) else change(value)

    __getattr__ = __getitem__


class _SpiedContainer(dict[str, Any]):
    """Still a dict, so that an expression can build with it."""

    def __init__(self, value: dict[str, Any], spy: _Spy) -> None:
        super().__init__(value)
        self.__spy = spy

    def __getitem__(self, key: str) -> Any:
        return self.__spy[key]

    __getattr__ = __getitem__


def _slope(function: Callable[[Any], Any], context: Any, change: Callable[[Any], Any]) -> int | None:
    """By how much an expression's result rises when `change` is applied to each value that it reads."""
    try:
        return int(function(_Spy(context, (), [], change)) - function(context))
    except Exception:
        return None


def _next(value: Any) -> Any:
    return value + 1 if isinstance(value, int) else value


def _longer(value: Any) -> Any:
    more = "a" * PROBE_SIZE
    return value + more.encode() if isinstance(value, bytes) else value + more if isinstance(value, str) else value


def _is_dependent(layout: Any) -> bool:
    return bool(_size_of(layout)) or isinstance(layout, construct.Rebuild | construct.Checksum)


def _prefix_unit(node: ParseNode, length: Part, data: bytes) -> int:
    """An adapter around a prefix may count in words."""
    prefix = node.children[0]
    if not isinstance(prefix.layout, construct.ExprAdapter) or (value := length.value(data)) is None:
        return 1
    try:
        return max(1, int(prefix.layout._decode(value + 1, prefix.context, "") - prefix.value))
    except Exception:
        return 1


def _padding_of(node: ParseNode) -> tuple[ParseNode, int, int] | None:
    """For a construct that pads its member: that member, the alignment, and the byte that fills up."""
    layout, inner, size = node.layout, node.children[0], node.end - node.start
    if isinstance(layout, construct.Aligned):
        return inner, construct.evaluate(layout.modulus, node.context), layout.pattern[0]
    if _size_of(layout):  # another field gives its size
        return None
    if isinstance(layout, construct.Padded) and node.start < inner.end < node.end:
        return inner, size, layout.pattern[0]
    if isinstance(layout, construct.FixedSized) and isinstance(inner.layout, construct.NullStripped):
        return inner.children[0], size, inner.layout.pad[0]
    return None


def _unpadded(part: Part) -> Part:
    is_padded = len(part.children) == 2 and isinstance(part.children[1].rule, Padding)
    return _unpadded(part.children[0]) if is_padded else part


def _placed(target: Part, whole: Part) -> bool:
    """Puts what a Pointer has parsed among the bytes that the other members left whole."""
    for parent in (part for part in whole.walk_sent() if not part.is_leaf):
        for at, leaf in enumerate(parent.children):
            if leaf.children or leaf.codec or leaf.rule or not leaf.start <= target.start < target.end <= leaf.end:
                continue
            pieces = tiled([target], leaf.start, leaf.end, "")
            for piece in pieces:
                piece.name = piece.name if piece is target else leaf.name
            if leaf.name == "trailing padding":  # what still follows may be the next message
                parent.children[at : at + 1] = pieces
            else:
                leaf.children = pieces
            return True
    return False


def _size_of(layout: Any) -> Callable[[Any], int] | None:
    size = vars(layout).get("count" if isinstance(layout, construct.Array) else "length")
    return size if callable(size) else None


def _one(parts: list[Part], name: str, empty_at: int = 0, keeps_name: bool = False) -> Part:
    """Makes one part of any number: the part itself, a group of them, or an empty part at `empty_at`."""
    if len(parts) == 1 and (parts[0].name == name or not keeps_name):
        return parts[0]
    return Part(parts[0].start, parts[-1].end, name, parts) if parts else Part(empty_at, empty_at, name)


def _codec(layout: Any, size: int) -> Codec | None:
    if isinstance(layout, construct.FormatField) and layout.fmtstr[1] in "BHILQbhilq":
        return Codec("le" if layout.fmtstr[0] == "<" and size > 1 else "be", size)
    if isinstance(layout, construct.BytesInteger | construct.Transformed) and size <= 8:
        return Codec("le" if getattr(layout, "swapped", False) is True and size > 1 else "be", size)
    return Codec("varint") if layout is construct.VarInt else None
