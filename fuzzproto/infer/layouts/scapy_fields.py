"""Finds the bytes and bits of each field of a scapy layer. scapy itself keeps no offsets."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from scapy.fields import PadField, ReversePadField, StrFieldUtf16

from fuzzproto.infer.layouts.bit_parts import packed
from fuzzproto.infer.layouts.parts import Part, padded, tiled
from fuzzproto.session.encodings import decoded

_WORD = 4


class ScapyField(NamedTuple):
    part: Part
    definition: Any
    value: Any

    @property
    def is_described(self) -> bool:
        """Whether its part already has a codec or inner parts."""
        return bool(self.part.codec or self.part.children)


def read_fields(layer: Any, data: bytes, start: int, end: int) -> tuple[list[Part], list[ScapyField]]:
    """Returns the parts that follow one another in the layer, and the fields that are in them."""
    parts: list[Part] = []
    fields: list[ScapyField] = []
    for run in _runs(layer, data[start:end]):
        size = sum(field.part.bits for field in run) // 8
        is_swapped = getattr(run[0].definition, "rev", False)
        if size and (len(run) > 1 or is_swapped):
            parts += packed([field.part for field in run], start, data, "le" if is_swapped else "be")
        elif size or run[0].value == b"":  # an empty value is still a place to put bytes
            parts.append(_whole_bytes(run[0], layer, data, start, start + size))
        else:
            continue
        fields += run
        start += size
    return parts, fields


def measure_header_words(number: Part, header: Part, data: bytes) -> None:
    """Makes a bit field the length of its header if it gives that in words, as in IPv4 and TCP."""
    if number.bits and _WORD * (number.value(data) or 0) == header.end - header.start and not number.rule:
        number.measure_in_units(header, header, data, _WORD)
        number.covers = header.children


def _runs(layer: Any, rest: Any) -> Iterator[list[ScapyField]]:
    """Each field that fills whole bytes, and each row of fields that do so together."""
    run: list[ScapyField] = []
    left = 8 * len(rest)
    for definition in layer.fields_desc:
        if not hasattr(definition, "getfield"):
            raise TypeError("scapy's ASN.1 layers give no offsets; use a capture, whose BER is inferred")
        if not rest and not hasattr(definition, "length_from"):
            continue
        rest, value = definition.getfield(layer, rest)
        unread, bits_read = rest if isinstance(rest, tuple) else (rest, 0)
        bits, left = left - (8 * len(unread) - bits_read), 8 * len(unread) - bits_read
        if bits or not run:
            run.append(ScapyField(Part(0, 0, definition.name, bits=bits), definition, value))
        swapped = getattr(run[0].definition, "tot_size", 0) if getattr(run[0].definition, "rev", False) else 0
        if not bits_read and (not bits or sum(field.part.bits for field in run) >= 8 * swapped):
            yield run
            run = []


def _whole_bytes(field: ScapyField, layer: Any, data: bytes, start: int, end: int) -> Part:
    """Places the field's own part, and returns it with its padding, if it has any."""
    part, value = field.part, field.value
    part.start, part.end, part.bits = start, end, 0
    wrappers = list(_wrappers(field.definition))
    pad = next(
        (each for each in wrappers if isinstance(each, PadField) and not isinstance(each, ReversePadField)), None
    )
    if pad:
        part.end -= len(pad.fld.getfield(layer, data[start:end])[0])
    is_utf16 = isinstance(wrappers[-1], StrFieldUtf16) and isinstance(value, bytes)
    if is_utf16 and data.startswith(value, start) and (plain := decoded("utf-16le", value)):
        text = part if len(value) == part.end - start else Part(start, start + len(value), part.name)
        text.encode("utf-16le", plain)
        if text is not part:  # it has a terminator
            part.children = tiled([text], start, part.end, part.name)
    return padded(part, end, pad.padlen(1, layer) + 1, data, pad._padwith[0]) if pad else part


def _wrappers(definition: Any) -> Iterator[Any]:
    """The definition, and those inside it, as in a conditional field."""
    yield definition
    if inner := getattr(definition, "fld", None):
        yield from _wrappers(inner)
