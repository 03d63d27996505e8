"""Divides a message into fields as a construct definition parses it.

Lengths, counts and checksums are found by running the definition's expressions, and noting which fields they read.
"""

from collections.abc import Callable, Iterator
from typing import Any

import construct

from fuzzproto.infer.layouts.construct_trace import ParseNode, trace_parse
from fuzzproto.infer.layouts.parts import Part, tiled
from fuzzproto.session.checksums import checksum_named
from fuzzproto.session.numbers import Codec

_LISTS = (construct.Array, construct.GreedyRange, construct.RepeatUntil)
_GROUPS = (construct.Struct, construct.Sequence, construct.FocusedSeq, *_LISTS)
# What these parse is not the message's own bytes.
_OPAQUE = (
    construct.Transformed,
    construct.Restreamed,
    construct.Tunnel,
    construct.ProcessXor,
    construct.ProcessRotateLeft,
)
_SAMPLE = bytes(range(1, 40))
_LARGEST_HEADER = 64


def read(layout: Any, data: bytes) -> Part:
    builder = _PartBuilder(data)
    source = getattr(layout, "defersubcon", None) or layout  # if it is compiled, with or without a name
    parts = builder.parts(trace_parse(source, data), "")
    parts = parts[0].children if len(parts) == 1 and parts[0].children and not parts[0].name else parts
    whole = Part(0, len(data), "", tiled(parts, 0, len(data), "trailing"))
    builder.relate(whole)
    return whole


class _PartBuilder:
    """Turns the nodes of a traced parse into parts, and then finds the relations between them."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._fields: dict[tuple[int, str], list[Part]] = {}  # by the id of their context, and their name
        self._dependent: list[tuple[ParseNode, Part]] = []  # those with an expression that may read other fields

    def parts(self, node: ParseNode, name: str) -> list[Part]:
        """`name` is that of the nearest named field around the node."""
        layout = node.layout
        if isinstance(layout, construct.Renamed) and layout.name:
            parts = self._fields[id(node.context), layout.name] = self.parts(node.children[0], layout.name)
            return [*parts[:-1], _one(parts[-1:], layout.name, keeps_name=True)] if parts else []
        if node.start == node.end:
            can_hold_bytes = isinstance(layout, construct.Bytes | construct.Const) or layout is construct.GreedyBytes
            parts = [Part(node.start, node.end, name)] if can_hold_bytes else []
        elif isinstance(layout, construct.Prefixed):
            (length,) = self.parts(node.children[0], f"{name} length")
            content = tiled(self.parts(node.children[1], name), length.end, node.end, name)
            parts = [length, _one(content, name, length.end)]
            length.measure(parts[1:], self._data)
        elif isinstance(layout, _OPAQUE) or not node.children:
            parts = [Part(node.start, node.end, name, codec=_codec(layout, node.end - node.start))]
        elif isinstance(layout, _LISTS):
            elements = [_one(own, name) for child in node.children if (own := self.parts(child, name))]
            parts = [Part(node.start, node.end, name, tiled(elements, node.start, node.end, name))]
        else:
            own = [part for child in node.children for part in self.parts(child, name)]
            parts = tiled(own, node.start, node.end, name)
            parts = [_one(parts, name)] if isinstance(layout, _GROUPS) or parts != own else parts
        if parts and (_size_of(layout) or isinstance(layout, construct.Rebuild | construct.Checksum)):
            parts = [_one(parts, name)]
            self._dependent.append((node, parts[0]))
        return parts

    def relate(self, whole: Part) -> None:
        for node, part in self._dependent:
            if size := _size_of(node.layout):
                self._relate_size(size, node, part)
        for node, part in self._dependent:
            if isinstance(node.layout, construct.Rebuild) and callable(node.layout.func):
                self._relate_rebuilt(node, part, whole)
            elif isinstance(node.layout, construct.Checksum):
                self._relate_checksum(node, part, whole)

    def _relate_size(self, size: Callable[[Any], int], node: ParseNode, part: Part) -> None:
        """Finds the field that gives a part its size, as in Bytes(this.length - 4) or Array(this.count, ...)."""
        for source in self._read_by(size, node.context):
            if _slope(size, node.context, lambda value: value + 1 if isinstance(value, int) else value) == 1:
                if isinstance(node.layout, construct.Array):
                    source.count(part.children, self._data)
                else:
                    source.measure([part], self._data)

    def _relate_rebuilt(self, node: ParseNode, part: Part, whole: Part) -> None:
        """Tells whether a Rebuild is a count, a length or a checksum, by how it responds to changed inputs."""
        function, data = node.layout.func, self._data
        sources = sorted(self._read_by(function, node.context), key=lambda source: source.start)
        if not sources:
            return
        step = _slope(function, node.context, lambda value: value + value[-1:] if isinstance(value, list) else value)
        is_element_size = any(step == last.end - last.start for last in sources[0].children[-1:])
        if step == 1:
            part.count(sources[0].children, data)
        elif is_element_size or _slope(function, node.context, _longer) == len(sources):
            part.measure(sources, data)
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
        named = [each for each in whole.walk() if (each.start, each.end) == (start, end) and each.name]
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
                    yield next((each for each in part.walk() if each.name in inner[-1:]), part)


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


def _longer(value: Any) -> Any:
    return value + b"a" if isinstance(value, bytes) else value + "a" if isinstance(value, str) else value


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
