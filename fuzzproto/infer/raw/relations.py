"""Finds the lengths, counts and checksums in a packet's layers.

scapy computes most of them in code that cannot be inspected. So a field's name says what it is, and its recorded value
says which of the usual ranges it covers.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.infer.layouts.parts import Part
from fuzzproto.infer.layouts.scapy_fields import ScapyField, measure_header_words
from fuzzproto.infer.raw.protocols import CHECKSUM_ALGORITHMS, IP_HEADERS
from fuzzproto.session.checksums import checksum_named
from fuzzproto.session.model import Checksum
from fuzzproto.session.numbers import Codec

_CHECKSUM_NAMES = ("chksum", "cksum", "checksum")


class DissectedLayer(NamedTuple):
    part: Part
    fields: Sequence[ScapyField]


def relate(layers: Sequence[DissectedLayer], data: bytes) -> None:
    parts = [layer.part for layer in layers]
    for at, layer in enumerate(layers):
        named = {field.definition.name: field.part for field in layer.fields}
        for field in (field for field in layer.fields if field.part.codec):
            measured = named.get(getattr(field.definition, "length_of", None))
            counted = named.get(getattr(field.definition, "count_of", None))
            if counted and len(counted.children) == field.value:
                field.part.count(counted.children, data)
            elif measured and _size([measured]) == field.value:
                field.part.measure([measured], data)
            elif measured or _is_length(field):
                spans = _length_spans(field.part, parts, at)
                field.part.measure(next((span for span in spans if span and _size(span) == field.value), ()), data)
            elif field.part.name in _CHECKSUM_NAMES and field.part.end - field.part.start == 2:
                _find_checksum(field.part, parts, at, data)
            elif field.definition.default is None:
                measure_header_words(field.part, layer.part, data)


def _is_length(field: ScapyField) -> bool:
    name = field.part.name.lower()
    return name in ("len", "length") or ("len" in name and field.definition.default is None)


def _size(span: Sequence[Part]) -> int:
    return span[-1].end - span[0].start


def _length_spans(length: Part, layers: Sequence[Part], at: int) -> Iterator[Sequence[Part]]:
    following = [part for part in layers[at].children if part.start >= length.end]
    for end in range(at + 1, len(layers) + 1):
        yield from (layers[at:end], layers[at + 1 : end], [*following, *layers[at + 1 : end]])
    yield layers  # as in a header that has been split in two
    yield layers[1:]


def _find_checksum(field: Part, layers: Sequence[Part], at: int, data: bytes) -> None:
    """One that no candidate explains stays a number. IPv4's own is never in doubt, but may have been left to a card."""
    name, zeroed = layers[at].name, data[: field.start] + bytes(2) + data[field.end :]
    algorithms = [CHECKSUM_ALGORITHMS[name]] if name in CHECKSUM_ALGORITHMS else ["internet", "ospf-lsa"]
    candidates = [(each, layers[at:end]) for end in range(len(layers), at, -1) for each in algorithms]
    if layers[0].name in IP_HEADERS:
        candidates = [*candidates, ("internet-pseudo-header", layers)] if at else [("internet", layers[:1])]
    for algorithm, span in candidates:
        value = checksum_named(algorithm).compute(zeroed[span[0].start : span[-1].end])
        if value == field.value(data) or name in IP_HEADERS:
            field.rule, field.covers, field.codec = Checksum(0, 0, algorithm), span, Codec("be", 2)
            return
