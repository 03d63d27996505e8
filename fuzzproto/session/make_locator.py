"""Works out from a recorded leg how to find one of its tokens in a live message."""

import re

from fuzzproto.session.derived import Computed
from fuzzproto.session.locator import Ending, FieldLocator, LocatorField, TlvElement
from fuzzproto.session.message_end import label_of
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.render import FlatMessage

_PORT_AFTER_ADDRESS = rb"[0-9],([0-9]{1,3},[0-9]{1,3})(?![0-9,])"
_LETTER = re.compile(rb"[A-Za-z]")


def locator_of(flat: FlatMessage, token: int) -> FieldLocator:
    if (codec := flat.tokens[token].codec) and codec.form == "comma":
        return FieldLocator(pattern=_PORT_AFTER_ADDRESS)
    (first, last), (start, end) = flat.spans[token], flat.extent(token)
    label = label_of(flat, first) if flat.tokens[token].is_text else b""
    locator = FieldLocator()
    if _LETTER.search(label):
        locator = FieldLocator(label, flat.recorded.count(label, 0, start), _text_ending(flat, last, end - start))
        if b"\n" in flat.recorded[:start]:  # lines come and go, so counting fields would mislead
            return locator
    return locator._replace(fields=_fields(flat, last), first=first, element=_element(flat, first, last))


def _text_ending(flat: FlatMessage, following: int, size: int) -> Ending:
    """Text runs up to the delimiter or the NUL that followed it in the recording."""
    if following == len(flat.leaves):
        return None
    leaf = flat.leaves[following]
    return leaf.data[:1] if leaf.kind is Kind.DELIMITER or (leaf.kind is Kind.BLOB and leaf.data[:1] == b"\0") else size


def _fields(flat: FlatMessage, last: int) -> tuple[LocatorField, ...]:
    covers = {
        item.at: (item.start, item.end, item.rule.plus) for item in flat.computed if isinstance(item.rule, Length)
    }
    return tuple(
        LocatorField(
            _text_ending(flat, at + 1, len(leaf.data))
            if leaf.is_text and leaf.kind is not Kind.DELIMITER
            else len(leaf.data),
            leaf.codec if leaf.rule else None,
            covers.get(at),
        )
        for at, leaf in enumerate(flat.leaves[:last])
    )


def _element(flat: FlatMessage, first: int, last: int) -> TlvElement | None:
    """The type-length-value element that has these leaves as its value, if it has siblings."""
    item = next((item for item in flat.computed if item.at == first - 1 and item.end == last), None)
    if item is None or item.codec.is_text or not isinstance(item.rule, Length):
        return None
    group = flat.parents[flat.leaves[item.at].id]
    if (
        group.id not in flat.parents
        or flat.spans[group.id] != (first - 2, last)
        or len(_sibling_elements(flat, item)) < 2
    ):
        return None
    chain, wanted = _sibling_elements(flat, item), flat.pieces[item.at - 1]
    earlier = sum(flat.pieces[leaf] == wanted for leaf in chain if leaf < item.at - 1)
    recorded = (item.codec.decode(flat.pieces[item.at]) or (0,))[0]
    return TlvElement(chain[0], wanted, earlier, item.codec, recorded - (flat.offsets[last] - flat.offsets[first]))


def _sibling_elements(flat: FlatMessage, item: Computed) -> list[int]:
    """The first leaf of each sibling group whose type has the same size, and whose length has the same codec."""
    group = flat.parents[flat.leaves[item.at].id]
    size = len(flat.pieces[item.at - 1])
    return [
        flat.spans[sibling.id][0]
        for sibling in flat.parents[group.id].children
        if len(sibling.children) > 2
        and len(sibling.children[0].data) == size
        and sibling.children[1].codec == item.codec
    ]
