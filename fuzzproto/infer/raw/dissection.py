"""Divides a raw packet into scapy's layers and their fields."""

from collections.abc import Iterator
from typing import Any

from scapy.packet import Packet, Padding, Raw

from fuzzproto.infer.layouts.parts import Part, tiled
from fuzzproto.infer.layouts.scapy_fields import ScapyField, read_fields
from fuzzproto.infer.raw.relations import DissectedLayer, relate
from fuzzproto.session.numbers import Codec

PAYLOAD = "payload"  # the name of what scapy has no layer for


def layer_parts(layer: Any, data: bytes, start: int = 0) -> list[Part]:
    """One group for each layer, side by side, up to the padding. Raises whatever scapy does for odd bytes."""
    layers: list[DissectedLayer] = []
    while layer and not isinstance(layer, Padding):
        if isinstance(layer, Raw):
            layers.append(DissectedLayer(Part(start, start + len(layer.load), PAYLOAD), []))
        elif dissected := _dissected(layer, data, start):
            layers.append(dissected)
        start, layer = layers[-1].part.end if layers else start, layer.payload
    relate(layers, data)
    return [layer.part for layer in layers]


def _dissected(layer: Any, data: bytes, start: int) -> DissectedLayer | None:
    parts, fields = read_fields(layer, data, start, start + len(layer.original))
    for part in (inner for outer in parts for inner in outer.walk()):
        part.name = "+".join(name.strip("_") for name in part.name.split("+"))
    for field in fields:
        if not field.is_described:
            _describe(field, data)
    return DissectedLayer(Part(start, parts[-1].end, type(layer).__name__, parts), fields) if parts else None


def _describe(field: ScapyField, data: bytes) -> None:
    part, size = field.part, field.part.end - field.part.start
    if hasattr(field.value, "__int__") and 0 < size <= 8:
        part.codec = Codec("le" if size > 1 and getattr(field.definition, "fmt", "").startswith("<") else "be", size)
    elif elements := list(_elements(field, data)):
        part.children = tiled(elements, part.start, part.end, part.name)


def _elements(field: ScapyField, data: bytes) -> Iterator[Part]:
    at, items = field.part.start, field.value if isinstance(field.value, list) else [field.value]
    for item in items:
        if isinstance(item, Packet) and (parts := layer_parts(item, data, at)):
            element = parts[0] if len(parts) == 1 else Part(at, parts[-1].end, parts[0].name, parts)
        elif isinstance(field.value, list) and (inner := getattr(field.definition, "field", None)):
            element = Part(at, at + len(inner.addfield(None, b"", item)), field.part.name)
        else:
            return
        yield element
        at = element.end
