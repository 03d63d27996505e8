"""Divides a raw packet into scapy's layers and their fields."""

from collections.abc import Iterator
from typing import Any

from scapy.packet import Packet, Padding, Raw

from fuzzproto.infer.layouts.parts import Part, tiled
from fuzzproto.infer.raw.relations import DissectedField, DissectedLayer, relate
from fuzzproto.session.numbers import Codec

PAYLOAD = "payload"  # the name of what scapy has no layer for


def layer_parts(layer: Any, data: bytes, start: int = 0) -> list[Part]:
    """One group for each layer, side by side, up to the padding. Raises whatever scapy does for odd bytes."""
    layers: list[DissectedLayer] = []
    while layer and not isinstance(layer, Padding):
        if isinstance(layer, Raw):
            layers.append(DissectedLayer(Part(start, start + len(layer.load), PAYLOAD), []))
        elif fields := list(_fields(layer, data, start)):
            parts = [field.part for field in fields]
            layers.append(DissectedLayer(Part(start, parts[-1].end, type(layer).__name__, parts), fields))
        start, layer = layers[-1].part.end if layers else start, layer.payload
    relate(layers, data)
    return [layer.part for layer in layers]


def _fields(layer: Any, data: bytes, start: int) -> Iterator[DissectedField]:
    rest: Any = data[start : start + len(layer.original)]
    end, bits = start + len(rest), []
    for definition in layer.fields_desc:
        if not rest and not hasattr(definition, "length_from"):  # an empty value is still a place to put bytes
            continue
        rest, value = definition.getfield(layer, rest)
        if isinstance(rest, tuple):  # it ends inside a byte, so it shares a token with the next
            bits.append(definition.name.strip("_"))
            continue
        stop, name = end - len(rest), definition.name.strip("_")
        field = DissectedField(Part(start, stop, "+".join([*bits, name])), definition, value)
        if bits and field.is_length and (width := definition.size // 8):  # its whole bytes can be derived
            yield DissectedField(Part(start, stop - width, "+".join(bits), codec=Codec("be", stop - width - start)))
            field = field._replace(part=Part(stop - width, stop, name))
        _describe(field, data, is_number=bool(bits) or hasattr(value, "__int__"))
        if start < stop or value == b"":
            yield field
        start, bits = stop, []


def _describe(field: DissectedField, data: bytes, is_number: bool) -> None:
    part, size = field.part, field.part.end - field.part.start
    if is_number and 0 < size <= 8:
        part.codec = Codec("le" if size > 1 and getattr(field.definition, "fmt", "").startswith("<") else "be", size)
    elif elements := list(_elements(field, data)):
        part.children = tiled(elements, part.start, part.end, part.name)


def _elements(field: DissectedField, data: bytes) -> Iterator[Part]:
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
