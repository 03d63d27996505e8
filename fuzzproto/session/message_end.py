"""Reads a live message by the structure of a recorded one, to tell where it ends."""

import re
from collections.abc import Callable

from fuzzproto.session.derived import CHARACTERS, Computed
from fuzzproto.session.encodings import BlockLayout, frame_content
from fuzzproto.session.model import Kind, Length, joined
from fuzzproto.session.render import FlatMessage

# Takes the bytes so far and a message's start. Returns its end, or None while that is not known.
Extent = Callable[[bytes, int], int | None]

_BLANK_LINE = re.compile(rb"\n\r?\n")
_LINE_END = re.compile(rb"\n")
_LABEL_LEAVES = 6
_VARYING = (Kind.STRING, Kind.LENGTH, Kind.PADDING)


def framed_extent(flat: FlatMessage) -> Extent | None:
    """Uses the length that reaches furthest into the leg, or else the end of its byte stuffing.

    Returns None if fields of varying size follow.
    """
    lengths = [item for item in flat.computed if isinstance(item.rule, Length) and item.at < flat.sent]
    if not lengths:
        return _stuffed_extent(flat)
    item = min(
        lengths, key=lambda item: (-flat.seen_from(0, item.start, item.end)[1], item.start >= flat.sent, item.at)
    )
    _, end = flat.seen_from(0, item.start, item.end)
    if any(leaf.kind in _VARYING or leaf.encoding for leaf in flat.leaves[end : flat.sent]):
        return _stuffed_extent(flat)
    if item.start >= flat.sent:
        return _blocks_extent(flat, item)
    if isinstance(item.rule, Length) and item.rule.unit == CHARACTERS:
        return None
    return _text_extent(flat, item) if item.codec.is_text else _binary_extent(flat, item)


def _stuffed_extent(flat: FlatMessage) -> Extent | None:
    group = next((leaf for leaf in flat.leaves[: flat.sent] if frame_content(leaf.encoding)), None)
    if group is None:
        return None
    content, (header, end) = re.compile(frame_content(group.encoding) or b""), flat.extent(group.id)

    def extent(data: bytes, start: int) -> int | None:
        found = content.match(data, start + header)
        return found.end() + len(flat.recorded) - end if found else None

    return extent


def _blocks_extent(flat: FlatMessage, item: Computed) -> Extent | None:
    """For a length that counts a group without the checksums of its blocks."""
    group = flat.tokens[flat.layer_of(item.start).holder]
    if not (layout := BlockLayout.named(group.encoding)):
        return None
    uncounted = len(joined(group.children)) - _recorded_value(flat, item)

    def extent(data: bytes, start: int) -> int | None:
        if not (decoded := item.codec.decode(data, start + flat.offsets[item.at])):
            return None
        size = max(0, decoded[0] + uncounted)
        return start + len(flat.recorded) - len(group.data) + size + -(-size // layout.size) * layout.codec.width

    return extent


def _recorded_value(flat: FlatMessage, item: Computed) -> int:
    return (item.codec.decode(flat.pieces[item.at]) or (0,))[0]


def _binary_extent(flat: FlatMessage, item: Computed) -> Extent:
    offset, decode = flat.offsets[item.at], item.codec.decode
    unit = item.rule.unit if isinstance(item.rule, Length) else 1
    extra = len(flat.recorded) - flat.offsets[item.at + 1] - _recorded_value(flat, item) * unit

    def extent(data: bytes, start: int) -> int | None:
        decoded = decode(data, start + offset)
        return decoded[1] + max(0, decoded[0] * unit + extra) if decoded else None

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
    for leaf in reversed(flat.leaves[max(flat.layer_of(at).start, at - _LABEL_LEAVES) : at]):
        if leaf.kind not in (Kind.STRING, Kind.DELIMITER) or leaf.data.endswith(b"\n"):
            break
        label = leaf.data + label
        if leaf.kind is Kind.STRING:
            break
    return label
