"""Finds what a live message has in the place of a recorded token, even if that has moved or changed its size."""

import re

from fuzzproto.session.extent import label_of
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.render import Computed, Layout

_LETTER = re.compile(rb"[A-Za-z]")


def find_token(layout: Layout, token: int, live: bytes) -> bytes | None:
    """Text goes by its label, a type-length-value element by its type, and the rest by the lengths before it."""
    first, last = layout.spans[token]
    label = label_of(layout, first) if layout.tokens[token].is_text else b""
    if _LETTER.search(label):
        value = _after_label(layout, token, label, live)
        if value or b"\n" in layout.recorded[: layout.offsets[first]]:
            return value
    places = _places(layout, live, last)
    if (element := _element(layout, first, last)) is not None:
        return _by_type(layout, element, places, live)
    return live[places[first] : places[last]] if places[first] <= places[last] <= len(live) else None


def _after_label(layout: Layout, token: int, label: bytes, live: bytes) -> bytes | None:
    start, end = layout.extent(token)
    at = -1
    for _ in range(layout.recorded.count(label, 0, start)):
        if (at := live.find(label, at + 1)) < 0:
            return None
    at += len(label)
    return live[at : _text_end(layout, layout.spans[token][1], live, at, end - start)] or None


def _text_end(layout: Layout, following: int, live: bytes, at: int, size: int) -> int:
    """Text runs up to the delimiter or the NUL that followed it in the recording."""
    if following == len(layout.leaves):
        return len(live)
    leaf = layout.leaves[following]
    if leaf.kind is Kind.DELIMITER or (leaf.kind is Kind.BLOB and leaf.data[:1] == b"\0"):
        stop = re.compile(re.escape(leaf.data[:1]) + rb"|[\r\n]").search(live, at)
        return stop.start() if stop else len(live)
    return at + size


def _places(layout: Layout, live: bytes, last: int) -> list[int]:
    """Where each leaf up to `last` starts in the live message. The end of a length's span puts us back in step."""
    lengths = {item.at: item for item in layout.computed if isinstance(item.rule, Length)}
    ends: dict[int, tuple[int, int]] = {}  # the leaf after a span -> the span's first leaf, and its live size
    places = [0]
    for index, leaf in enumerate(layout.leaves[:last]):
        at = places[-1]
        decoded = leaf.codec.decode(live, at) if leaf.codec and leaf.rule else None
        if decoded and (item := lengths.get(index)) and isinstance(item.rule, Length):
            ends.setdefault(item.end, (item.start, decoded[0] - item.rule.plus))
        if index + 1 in ends:
            places.append(places[ends[index + 1][0]] + ends[index + 1][1])
        elif decoded:
            places.append(decoded[1])
        elif leaf.is_text and leaf.kind is not Kind.DELIMITER:
            places.append(_text_end(layout, index + 1, live, at, len(leaf.data)))
        else:
            places.append(at + len(leaf.data))
    return places


def _element(layout: Layout, first: int, last: int) -> Computed | None:
    """The length of the type-length-value element that has these leaves as its value, if it has siblings."""
    item = next((item for item in layout.computed if item.at == first - 1 and item.end == last), None)
    if item is None or item.codec.is_text or not isinstance(item.rule, Length):
        return None
    group = layout.parents[layout.leaves[item.at].id]
    is_element = group.id in layout.parents and layout.spans[group.id] == (first - 2, last)
    return item if is_element and len(_chain(layout, item)) > 1 else None


def _chain(layout: Layout, item: Computed) -> list[int]:
    """The first leaves of the neighbouring groups that start with a type of the same size and the same length."""
    group = layout.parents[layout.leaves[item.at].id]
    size = len(layout.pieces[item.at - 1])
    return [
        layout.spans[sibling.id][0]
        for sibling in layout.parents[group.id].children
        if len(sibling.children) > 2
        and len(sibling.children[0].data) == size
        and sibling.children[1].codec == item.codec
    ]


def _by_type(layout: Layout, item: Computed, places: list[int], live: bytes) -> bytes | None:
    chain, wanted = _chain(layout, item), layout.pieces[item.at - 1]
    earlier = sum(layout.pieces[leaf] == wanted for leaf in chain if leaf < item.at - 1)
    recorded = (item.codec.decode(layout.pieces[item.at]) or (0,))[0]
    overhead = recorded - (layout.offsets[item.end] - layout.offsets[item.at + 1])
    at = places[chain[0]]
    while decoded := item.codec.decode(live, at + len(wanted)):
        end = decoded[1] + max(0, decoded[0] - overhead)
        if live.startswith(wanted, at) and (earlier := earlier - 1) < 0:
            return live[decoded[1] : end]
        at = end
    return None
