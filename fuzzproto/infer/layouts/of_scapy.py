"""Divides a message as scapy dissects it, and finds the fields that scapy would fill in by itself."""

from typing import Any

from scapy.packet import Packet

from fuzzproto.infer.layouts.parts import PROBE_SIZE, Part, tiled, unit_of
from fuzzproto.infer.layouts.scapy_fields import ScapyField, measure_header_words, read_fields
from fuzzproto.session.numbers import Codec


def read(layout: Any, data: bytes) -> Part:
    layer = layout if isinstance(layout, type) else type(layout)
    return Part(0, len(data), "", tiled(_layers(layer(data), data, 0, len(data)), 0, len(data), "trailing"))


def _layers(layer: Any, data: bytes, start: int, end: int) -> list[Part]:
    """A layer's fields, and then its payload as a group."""
    parts, fields = read_fields(layer, data, start, min(end, start + len(layer.original or data)))
    for part, definition, value in (field for field in fields if not field.is_described):
        if isinstance(value, int) or hasattr(value, "__int__"):
            part.codec = _codec(definition, data[part.start : part.end], value if isinstance(value, int) else None)
        elif elements := _elements(definition, value, part, data):
            part.children = tiled(elements, part.start, part.end, part.name)
    header = Part(start, parts[-1].end if parts else start, "", parts)
    payload = []
    if layer.payload and (inner := _layers(layer.payload, data, header.end, end)):
        payload = inner if len(inner) == 1 else [Part(header.end, inner[-1].end, layer.payload.name, inner)]
    for number in (field for field in fields if field.part.codec):
        for other in fields:
            _relate(layer, number, other, header, data)
    for part, definition, _ in fields:
        if definition.default is None and part.codec:
            _guess(part, header, payload, data)
    return [*header.children, *payload]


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


def _relate(layer: Any, number: ScapyField, other: ScapyField, header: Part, data: bytes) -> None:
    """Finds lengths and counts. scapy declares them on the number (`length_of`) or on the field (`length_from`)."""
    definition, name = number.definition, other.definition.name
    if _slope(layer, other.definition, "count_from", number) == 1 or _unit(layer, definition, "count_of", name) == 1:
        number.part.count(other.part.children, data)
    elif unit := _slope(layer, other.definition, "length_from", number) or _unit(layer, definition, "length_of", name):
        number.part.measure_in_units(other.part, header, data, unit)


def _unit(layer: Any, definition: Any, attribute: str, name: str) -> int:
    """How much of the named field makes this number rise by one, or 0 if it does not describe that field."""
    if getattr(definition, attribute, None) != name:
        return 0
    adjust = getattr(definition, "adjust", lambda _, size: size)
    return unit_of(adjust(layer, 2 * PROBE_SIZE) - adjust(layer, PROBE_SIZE))


def _slope(layer: Any, definition: Any, attribute: str, number: ScapyField) -> int:
    """By how much a field's size rises with this number."""
    size, name = getattr(definition, attribute, None), number.definition.name
    if not callable(size) or not isinstance(value := layer.fields.get(name), int):
        return 0
    before, layer.fields[name] = size(layer), value + 1
    try:
        return max(0, int(size(layer) - before))
    finally:
        layer.fields[name] = value


def _guess(part: Part, header: Part, payload: list[Part], data: bytes) -> None:
    """scapy fills in a field without a default by code that cannot be inspected, so the usual ranges are tried."""
    layer = [*header.children, *payload]
    before, after = (
        [each for each in layer if each.end <= part.start],
        [each for each in layer if each.start >= part.end],
    )
    spans = [span for span in (payload, after, layer, header.children) if span]
    for span in spans:
        if span[-1].end - span[0].start == part.value(data):
            part.measure(span, data)
    measure_header_words(part, header, data)
    for span in (*spans, before) if part.value(data) and not part.bits else ():
        part.check(span, data)
