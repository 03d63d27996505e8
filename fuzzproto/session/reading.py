"""Reads a live message by the structure of a recorded one: where it ends, and what stands in a token's place."""

import re
from collections.abc import Callable

from fuzzproto.session.model import Kind, Length
from fuzzproto.session.render import Computed, Layout

# Takes the bytes so far and a message's start. Returns its end, or None while that is not known.
Extent = Callable[[bytes, int], int | None]

_BLANK_LINE = re.compile(rb"\n\r?\n")
_LINE_END = re.compile(rb"\n")
_LABEL_LEAVES = 4


def framed_extent(layout: Layout) -> Extent | None:
    """Follows the leg's widest length, if it has one that only bytes of a fixed size follow."""
    lengths = [item for item in layout.computed if isinstance(item.rule, Length)]
    for item in sorted(lengths, key=lambda item: (-item.end, item.at))[:1]:
        if all(leaf.kind not in (Kind.STRING, Kind.LENGTH) for leaf in layout.leaves[item.end :]):
            return (_text_extent if item.codec.is_text else _binary_extent)(layout, item)
    return None


def _offset(layout: Layout, leaf: int) -> int:
    return sum(map(len, layout.pieces[:leaf]))


def _recorded_value(layout: Layout, item: Computed) -> int:
    return (item.codec.decode(layout.pieces[item.at]) or (0,))[0]


def _binary_extent(layout: Layout, item: Computed) -> Extent:
    offset, decode = _offset(layout, item.at), item.codec.decode
    extra = len(layout.recorded) - _offset(layout, item.at + 1) - _recorded_value(layout, item)

    def extent(data: bytes, start: int) -> int | None:
        decoded = decode(data, start + offset)
        return decoded[1] + max(0, decoded[0] + extra) if decoded else None

    return extent


def _text_extent(layout: Layout, item: Computed) -> Extent:
    """Finds the number by the label in front of it, as with "Content-Length: "."""
    label = _label(layout, item.at).lower()
    between = b"".join(layout.pieces[item.at + 1 : item.start])
    opener = next((ending for ending in (_BLANK_LINE, _LINE_END) if ending.search(between)), None)
    body_start = _offset(layout, item.start if opener else item.at + 1)
    extra = len(layout.recorded) - body_start - _recorded_value(layout, item)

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


def _label(layout: Layout, at: int) -> bytes:
    """The delimiters in front of a leaf, back to the word that names it or the start of its line."""
    label = b""
    for leaf in reversed(layout.leaves[max(0, at - _LABEL_LEAVES) : at]):
        if leaf.kind not in (Kind.STRING, Kind.DELIMITER) or leaf.data.endswith(b"\n"):
            break
        label = leaf.data + label
        if leaf.kind is Kind.STRING:
            break
    return label


def find_token(layout: Layout, token: int, live: bytes) -> bytes | None:
    """What the live message has in the token's place, even if that has moved or changed its size."""
    start, end = layout.spans[token]
    label = _label(layout, start)
    if any(byte >= 0x30 and chr(byte).isalpha() for byte in label) and layout.leaves[start].kind is not Kind.BLOB:
        at = -1
        for _ in range(layout.recorded.count(label, 0, _offset(layout, start))):
            at = live.find(label, at + 1)
            if at < 0:
                return None
        at += len(label)
        return live[at : _text_end(layout, end, live, at, len(layout.data(token)))] or None
    bounds = _walk(layout, live, start, end)
    return live[bounds[0] : bounds[1]] if bounds and bounds[1] <= len(live) else None


def _text_end(layout: Layout, following: int, live: bytes, at: int, size: int) -> int:
    """Text runs up to the delimiter that followed it in the recording."""
    if following == len(layout.leaves):
        return len(live)
    if layout.leaves[following].kind is not Kind.DELIMITER:
        return at + size
    stop = re.compile(re.escape(layout.pieces[following][:1]) + rb"|[\r\n]").search(live, at)
    return stop.start() if stop else len(live)


def _walk(layout: Layout, live: bytes, first: int, last: int) -> tuple[int, int] | None:
    """Steps through the leaves. A length's last leaf with room to grow takes up the change in its value."""
    lengths = {item.at: item for item in layout.computed if isinstance(item.rule, Length)}
    stretch: dict[int, int] = {}
    at = found = 0
    for index, leaf in enumerate(layout.leaves[:last]):
        found = at if index == first else found
        if leaf.codec:
            decoded = leaf.codec.decode(live, at)
            if decoded is None:
                return None
            at = decoded[1]
            if item := lengths.get(index):
                inner = any(item.start <= other < item.end for other in lengths if other != index)
                elastic = [n for n in range(max(item.start, index + 1), item.end) if not layout.leaves[n].codec]
                if elastic and not inner:
                    stretch[elastic[-1]] = decoded[0] - _recorded_value(layout, item)
        elif index in stretch or leaf.kind in (Kind.BLOB, Kind.DELIMITER):
            at += max(0, len(leaf.data) + stretch.get(index, 0))
        else:
            at = _text_end(layout, index + 1, live, at, len(leaf.data))
    return found, at
