"""Divides a message as scapy dissects it, and finds the fields that scapy would fill in by itself."""

from typing import Any

from scapy.packet import Packet

from fuzzproto.infer.layouts.parts import Part, tiled
from fuzzproto.session.numbers import Codec


def read(layout: Any, data: bytes) -> Part:
    layer = layout if isinstance(layout, type) else type(layout)
    return Part(0, len(data), "", tiled(_layers(layer(data), data, 0, len(data)), 0, len(data), "trailing"))


def _layers(layer: Any, data: bytes, start: int, end: int) -> list[Part]:
    """A layer's fields, and then its payload as a group."""
    own = _fields(layer, data, start, min(end, start + len(layer.original or data)))
    parts = [part for _, part in own]
    header_end = parts[-1].end if parts else start
    if layer.payload and (inner := _layers(layer.payload, data, header_end, end)):
        parts.append(inner[0] if len(inner) == 1 else Part(header_end, inner[-1].end, layer.payload.name, inner))
    for definition, part in own:
        _relate(layer, definition, part, own, data)
    for definition, part in own:
        if definition.default is None and part.codec:
            _guess(part, parts, parts[len(own) :], data)
    return parts


def _fields(layer: Any, data: bytes, start: int, end: int) -> list[tuple[Any, Part]]:
    own: list[tuple[Any, Part]] = []
    rest: Any = data[start:end]
    bits: list[str] = []
    for definition in layer.fields_desc:
        if not hasattr(definition, "getfield"):
            raise TypeError("scapy's ASN.1 layers give no offsets; use a capture, whose BER is inferred")
        rest, value = definition.getfield(layer, rest) if rest else (rest, None)
        if isinstance(rest, tuple):  # it ends inside a byte, so it shares a token with the next
            bits.append(definition.name)
            continue
        part = Part(start, end - len(rest), "+".join([*bits, definition.name]))
        if bits or isinstance(value, int):
            part.codec = _codec(definition, data[part.start : part.end], None if bits else value)
        elif elements := _elements(definition, value, part, data):
            part.children = tiled(elements, part.start, part.end, part.name)
        if part.start < part.end or value == b"":
            own.append((definition, part))
        start, bits = part.end, []
    return own


def _elements(definition: Any, value: Any, whole: Part, data: bytes) -> list[Part]:
    elements, at = [], whole.start
    if isinstance(value, Packet):
        value = [value]
    for item in value if isinstance(value, list) else ():
        if isinstance(item, Packet):
            end = min(whole.end, at + len(item))
            name = str(item.name)
            elements.append(Part(at, end, name, tiled(_layers(item, data, at, end), at, end, name)))
        elif inner := getattr(definition, "field", None):
            written = inner.addfield(None, b"", item)
            codec = _codec(inner, written, item) if isinstance(item, int) else None
            elements.append(Part(at, at + len(written), whole.name, codec=codec))
        at = elements[-1].end if elements else at
    return elements


def _codec(definition: Any, written: bytes, value: int | None) -> Codec | None:
    size = len(written)
    fixed = Codec("le" if getattr(definition, "fmt", "").startswith("<") and size > 1 else "be", size)
    is_variable = value is not None and getattr(definition, "sz", size) not in (size, size + 1)
    codecs = []
    if is_variable or "Variable" in type(definition).__name__:
        codecs.append(Codec("varint"))
    if 0 < size <= 8:
        codecs.append(fixed)
    return next((codec for codec in codecs if value is None or codec.encode(value) == written), None)


def _relate(layer: Any, definition: Any, part: Part, own: list[tuple[Any, Part]], data: bytes) -> None:
    """Finds lengths and counts. scapy declares them on the number (`length_of`) or on the field (`length_from`)."""
    for other_definition, other in own:
        adjust = getattr(definition, "adjust", lambda _, size: size)
        is_counted = getattr(definition, "count_of", None) == other.name
        is_measured = getattr(definition, "length_of", None) == other.name
        is_plain = (is_counted or is_measured) and adjust(layer, 101) - adjust(layer, 100) == 1
        if (is_plain and is_counted) or _follows(layer, other_definition, "count_from", part):
            part.count(other.children, data)
        elif is_plain or _follows(layer, other_definition, "length_from", part):
            part.measure([other], data)


def _follows(layer: Any, definition: Any, attribute: str, number: Part) -> bool:
    """Whether a field's size rises by one with this number."""
    size, value = getattr(definition, attribute, None), layer.fields.get(number.name)
    if not callable(size) or not isinstance(value, int) or not number.codec:
        return False
    before, layer.fields[number.name] = size(layer), value + 1
    try:
        return bool(size(layer) - before == 1)
    finally:
        layer.fields[number.name] = value


def _guess(part: Part, layer: list[Part], payload: list[Part], data: bytes) -> None:
    """scapy fills in a field without a default by code that cannot be inspected, so the usual ranges are tried."""
    at = layer.index(part)
    header = layer[: len(layer) - len(payload)]
    spans = [span for span in (payload, layer[at + 1 :], layer, header, layer[:at]) if span]
    for span in spans[:-1] if at else spans:
        if span[-1].end - span[0].start == part.value(data):
            part.measure(span, data)
    for span in spans if part.value(data) else ():
        part.check(span, data)
