"""The encodings that a value may have, however little its plain form looks like a message."""

from collections.abc import Iterator
from dataclasses import replace

from fuzzproto.infer.content_parser import ContentParser
from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.revise import with_leaf
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.session.encodings import decoded, encoding_named
from fuzzproto.session.model import Kind, Leg, Length
from fuzzproto.session.render import FlatMessage

_NAMES = (
    "deflate",
    "hex",
    "HEX",
    "base64",
    "base64url",
    "base64-unpadded",
    "base64url-unpadded",
    "utf-16le",
    "utf-16be",
)
_MOST_RANGES = 4


def with_value_decoded(leg: Leg, point: int, only: str = "") -> Iterator[tuple[Leg, Bounds]]:
    """The leg with each encoding that fits a value around this offset, and the range of that value."""
    flat = FlatMessage(leg)
    for start, end in _values_around(flat, point):
        written = flat.expanded[start:end]
        for name in [only] if only else _NAMES:
            plain = decoded(name, written)
            if not plain or (name != "deflate" and encoding_named(name).encode(plain) != written):
                continue
            if name.startswith("utf") and 0 not in written and max(written[name.endswith("le") :: 2]) > 6:
                continue  # no alphabet
            field_map, inner = FieldMap.of(leg), FieldMap(plain)
            ContentParser(inner, None).parse_message(0, len(plain))
            if field_map.force(FieldRange(start, end, Kind.GROUP, encoding=name)):
                field_map.attach((start, end), inner)
                yield replace(leg, tokens=field_map.build()), (start, end)


def with_value_undecoded(leg: Leg, group: int) -> Leg:
    """Its bounds may have been guessed wrongly."""
    return with_leaf(leg, *FlatMessage(leg).extent(group))


def _values_around(flat: FlatMessage, point: int) -> list[Bounds]:
    """What a length counts, and the tokens around the offset. The widest comes first."""
    token = flat.token_at(point).id
    layer = flat.layer_of(flat.spans[token][0])
    ranges = [(item.start, item.end) for item in flat.covering(token) if isinstance(item.rule, Length)]
    while token != layer.holder:
        ranges.append(flat.spans[token])
        token = flat.parents[token].id
    own = ((start, end) for start, end in ranges if layer.start <= start and end <= layer.end)
    found = {(flat.offsets[start], flat.offsets[end]) for start, end in own if _is_value(flat, start, end)}
    return sorted(found, key=lambda bounds: bounds[0] - bounds[1])[-_MOST_RANGES:]


def _is_value(flat: FlatMessage, start: int, end: int) -> bool:
    return not any(leaf.frozen or leaf.kind in (Kind.ECHO, Kind.CHECKSUM) for leaf in flat.leaves[start:end])
