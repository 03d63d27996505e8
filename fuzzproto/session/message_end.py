"""Reads a live message by the structure of a recorded one, to tell where it ends."""

import re
from collections.abc import Callable

from fuzzproto.session.derived import Computed
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.render import FlatMessage

# Takes the bytes so far and a message's start. Returns its end, or None while that is not known.
Extent = Callable[[bytes, int], int | None]

_BLANK_LINE = re.compile(rb"\n\r?\n")
_LINE_END = re.compile(rb"\n")
_LABEL_LEAVES = 6


def framed_extent(flat: FlatMessage) -> Extent | None:
    """Uses the length that reaches furthest into the leg. Returns None if fields of varying size follow its range."""
    lengths = [item for item in flat.computed if isinstance(item.rule, Length)]
    item = min(lengths, key=lambda item: (-item.end, item.at), default=None)
    if item is None or any(leaf.kind in (Kind.STRING, Kind.LENGTH) for leaf in flat.leaves[item.end :]):
        return None
    return _text_extent(flat, item) if item.codec.is_text else _binary_extent(flat, item)


def _recorded_value(flat: FlatMessage, item: Computed) -> int:
    return (item.codec.decode(flat.pieces[item.at]) or (0,))[0]


def _binary_extent(flat: FlatMessage, item: Computed) -> Extent:
    offset, decode = flat.offsets[item.at], item.codec.decode
    extra = len(flat.recorded) - flat.offsets[item.at + 1] - _recorded_value(flat, item)

    def extent(data: bytes, start: int) -> int | None:
        decoded = decode(data, start + offset)
        return decoded[1] + max(0, decoded[0] + extra) if decoded else None

    return extent


def _text_extent(flat: FlatMessage, item: Computed) -> Extent:
    """Finds the number by the label in front of it, as with "Content-Length: "."""
    label = label_of(flat, item.at).lower()
    between = b"".join(flat.pieces[item.at + 1 : item.start])
    opener = next((ending for ending in (_BLANK_LINE, _LINE_END) if ending.search(between)), None)
    body_start = flat.offsets[item.start if opener else item.at + 1]
    extra = len(flat.recorded) - body_start - _recorded_value(flat, item)

    def extent(data: bytes, start: int) -> int | None:
        opened = opener.search(data, start) if opener else None
        if opener and not opened:
            return None
        found = data[start : opened.end() if opened and opener is _BLANK_LINE else None].lower().find(label)
        decoded = item.codec.decode(data, start + found + len(label)) if found >= 0 else None
        if decoded and opener is _LINE_END:
            opened = opener.search(data, decoded[1])
            return opened.end() + decoded[0] + extra if opened else None
        return (opened.end() if opened else decoded[1]) + decoded[0] + extra if decoded else None

    return extent


def label_of(flat: FlatMessage, at: int) -> bytes:
    """The delimiters in front of a leaf, back to the word that names it or the start of its line."""
    label = b""
    for leaf in reversed(flat.leaves[max(0, at - _LABEL_LEAVES) : at]):
        if leaf.kind not in (Kind.STRING, Kind.DELIMITER) or leaf.data.endswith(b"\n"):
            break
        label = leaf.data + label
        if leaf.kind is Kind.STRING:
            break
    return label
