"""Works out from a recorded leg how to find one of its tokens in a live message."""

import re

from fuzzproto.session.extent import label_of
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.places import Element, Ending, Field, Place
from fuzzproto.session.render import Computed, Layout

_LETTER = re.compile(rb"[A-Za-z]")


def place_of(layout: Layout, token: int) -> Place:
    (first, last), (start, end) = layout.spans[token], layout.extent(token)
    label = label_of(layout, first) if layout.tokens[token].is_text else b""
    place = Place()
    if _LETTER.search(label):
        place = Place(label, layout.recorded.count(label, 0, start), _text_ending(layout, last, end - start))
        if b"\n" in layout.recorded[:start]:  # lines come and go, so counting fields would mislead
            return place
    return place._replace(fields=_fields(layout, last), first=first, element=_element(layout, first, last))


def _text_ending(layout: Layout, following: int, size: int) -> Ending:
    """Text runs up to the delimiter or the NUL that followed it in the recording."""
    if following == len(layout.leaves):
        return None
    leaf = layout.leaves[following]
    return leaf.data[:1] if leaf.kind is Kind.DELIMITER or (leaf.kind is Kind.BLOB and leaf.data[:1] == b"\0") else size


def _fields(layout: Layout, last: int) -> tuple[Field, ...]:
    covers = {
        item.at: (item.start, item.end, item.rule.plus) for item in layout.computed if isinstance(item.rule, Length)
    }
    return tuple(
        Field(
            _text_ending(layout, at + 1, len(leaf.data))
            if leaf.is_text and leaf.kind is not Kind.DELIMITER
            else len(leaf.data),
            leaf.codec if leaf.rule else None,
            covers.get(at),
        )
        for at, leaf in enumerate(layout.leaves[:last])
    )


def _element(layout: Layout, first: int, last: int) -> Element | None:
    """The type-length-value element that has these leaves as its value, if it has siblings."""
    item = next((item for item in layout.computed if item.at == first - 1 and item.end == last), None)
    if item is None or item.codec.is_text or not isinstance(item.rule, Length):
        return None
    group = layout.parents[layout.leaves[item.at].id]
    if group.id not in layout.parents or layout.spans[group.id] != (first - 2, last) or len(_chain(layout, item)) < 2:
        return None
    chain, wanted = _chain(layout, item), layout.pieces[item.at - 1]
    earlier = sum(layout.pieces[leaf] == wanted for leaf in chain if leaf < item.at - 1)
    recorded = (item.codec.decode(layout.pieces[item.at]) or (0,))[0]
    return Element(chain[0], wanted, earlier, item.codec, recorded - (layout.offsets[last] - layout.offsets[first]))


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
