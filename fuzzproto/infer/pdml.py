"""Reads the fields of a message from PDML, which is tshark's XML."""

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple
from xml.etree import ElementTree

_UNDISSECTED = ("data", "fake-field-wrapper")
_BIT_PATTERN = re.compile(r"([01.][01. ]*) = ")
_SCALAR = re.compile(
    r"""-?[0-9]+(\.[0-9]+)*(e[-+][0-9]+)?  # a number, an IPv4 address, a duration or an object identifier
      | [0-9a-f:]*::[0-9a-f:.]* | ([0-9a-f]{1,4}:){7}[0-9a-f]{3,4} | [0-9a-f]{3,4}(:[0-9a-f]{1,4}){7}  # IPv6
      | [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}  # a UUID
      | [A-Z][a-z]{2}\ +[0-9]+,\ [0-9]{4}\ .* | NULL  # a time
    """,
    re.VERBOSE,
)
_LARGEST_SCALAR = 16
_MAC_SIZE = 6


class HintType(Enum):
    SCALAR = auto()  # one value, such as a number, an address or a time
    TEXT = auto()  # its bytes are the text that is shown
    OPAQUE = auto()  # bytes, or a structure


class Hint(NamedTuple):
    """A field as a dissector reports it. `value` is set if it is a number."""

    start: int
    end: int
    name: str
    value: int | None = None
    type: HintType = HintType.OPAQUE
    label: str = ""  # what Wireshark calls it
    bits: str = ""  # for a part of a number, such as "..01....", from the highest bit down

    @property
    def bounds(self) -> tuple[int, int]:
        return self.start, self.end


def hints_in(layers: bytes, data: bytes, header: int) -> list[Hint]:
    """`layers` holds a packet's `proto` elements behind its transport's, and `header` is the size of all before."""
    try:
        packet = ElementTree.fromstring(f"<packet>{layers.decode(errors='replace')}</packet>")
    except ElementTree.ParseError:
        return []
    if any(layer.get("name") == "_ws.malformed" for layer in packet.iter("proto")):
        return []  # most likely another protocol on a well-known port
    dissected = (layer for layer in packet if layer.get("name") not in _UNDISSECTED)
    return [hint for layer in dissected for hint in _hints(layer, data, header)]


def _hints(layer: ElementTree.Element, data: bytes, header: int) -> Iterator[Hint]:
    for element in layer.iter():
        field = element.attrib
        start = int(field.get("pos", 0)) - header
        end = start + int(field.get("size", 0))
        if "hide" in field or not 0 <= start < end <= len(data):
            continue
        # A field of decompressed or decrypted data has offsets into that, and so other bytes than ours.
        written = field.get("unmaskedvalue") or field.get("value")
        if not written or written == data[start:end].hex():
            yield _hint(field, start, data[start:end]) if element.tag == "field" else Hint(start, end, "")


def _hint(field: dict[str, str], start: int, written: bytes) -> Hint:
    name, shown, line = field.get("name", ""), field.get("show", ""), field.get("showname", "")
    end, bits = start + len(written), ""
    if not name:  # a heading
        return Hint(start, end, "")
    if "unmaskedvalue" in field and (pattern := _BIT_PATTERN.match(line)):
        bits, line = pattern[1].replace(" ", ""), line[pattern.end() :]
    label = line.partition(": ")[0]
    if shown == written.hex(":") and "unmaskedvalue" not in field and len(written) > 1:
        is_mac = len(written) == _MAC_SIZE and shown in line
        return Hint(start, end, name, None, HintType.SCALAR if is_mac else HintType.OPAQUE, label)
    value = _number(shown)
    if value is None and written == shown.encode():
        return Hint(start, end, name, None, HintType.TEXT, label)
    is_scalar = len(written) <= _LARGEST_SCALAR and (bits or (value is None and _SCALAR.fullmatch(shown)))
    return Hint(start, end, name, value, HintType.SCALAR if is_scalar else HintType.OPAQUE, label, bits)


def _number(shown: str) -> int | None:
    with suppress(ValueError):
        return int(shown, 16 if shown.startswith("0x") else 10) if shown.removeprefix("-")[:1].isdigit() else None
    return None
