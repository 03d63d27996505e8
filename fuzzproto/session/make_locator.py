"""Works out from a recorded leg how to find one of its tokens in a live message."""

import re

from fuzzproto.session.derived import CHARACTERS, Computed
from fuzzproto.session.encodings import encoding_named, frame_content
from fuzzproto.session.locator import Ending, FieldLocator, LocatorField, PlainForm, TlvElement
from fuzzproto.session.message_end import label_of
from fuzzproto.session.model import Kind, Length, Padding
from fuzzproto.session.render import FlatMessage, MessageLayer

_PORT_AFTER_ADDRESS = rb"[0-9],([0-9]{1,3},[0-9]{1,3})(?![0-9,])"
_LETTER = re.compile(rb"[A-Za-z]")


def locator_of(flat: FlatMessage, token: int, inner: FieldLocator | None = None) -> FieldLocator:
    """If the token is an encoded group, `inner` says what to find in its plain form."""
    layer = flat.layer_of(flat.spans[token][0])
    locator = _within(flat, layer, token)
    if inner is not None:
        name = flat.tokens[token].encoding
        locator = locator._replace(plain=PlainForm(name, encoding_named(name).decode, inner))
    return locator_of(flat, layer.holder, locator) if layer.start else locator


def plain_locator_of(flat: FlatMessage, group: int) -> FieldLocator:
    """Finds the whole plain form of an encoded group."""
    return locator_of(flat, group, FieldLocator(fields=(LocatorField(None),)))


def _within(flat: FlatMessage, layer: MessageLayer, token: int) -> FieldLocator:
    if (codec := flat.tokens[token].codec) and codec.form == "comma":
        return FieldLocator(pattern=_PORT_AFTER_ADDRESS)
    (first, last), (start, end) = flat.spans[token], flat.extent(token)
    label = label_of(flat, first) if flat.tokens[token].is_text else b""
    locator, before = FieldLocator(), flat.expanded[flat.offsets[layer.start] : start]
    if _LETTER.search(label):
        locator = FieldLocator(label, before.count(label), _text_ending(flat, layer, last, end - start))
        if b"\n" in before:  # lines come and go, so counting fields would mislead
            return locator
    fields = tuple(_field(flat, layer, at) for at in range(layer.start, last))
    return locator._replace(fields=fields, first=first - layer.start, element=_element(flat, layer, first, last))


def _text_ending(flat: FlatMessage, layer: MessageLayer, following: int, size: int) -> Ending:
    """Text runs up to the delimiter or the NUL that followed it in the recording."""
    if following == layer.end:
        return None
    leaf = flat.leaves[following]
    return leaf.data[:1] if leaf.kind is Kind.DELIMITER or (leaf.kind is Kind.BLOB and leaf.data[:1] == b"\0") else size


def _field(flat: FlatMessage, layer: MessageLayer, at: int) -> LocatorField:
    leaf = flat.leaves[at]
    if pattern := frame_content(leaf.encoding):
        return LocatorField(None, pattern=pattern)
    if isinstance(rule := leaf.rule, Padding):
        return LocatorField(0, pads=(flat.spans[rule.first][0] - layer.start, rule.alignment))
    is_open = (leaf.is_text and leaf.kind is not Kind.DELIMITER) or (leaf.encoding and at + 1 == layer.end)
    ending = _text_ending(flat, layer, at + 1, len(leaf.data)) if is_open else len(leaf.data)
    field = LocatorField(ending, leaf.codec if rule else None)
    if isinstance(rule, Length) and rule.unit != CHARACTERS and (end := flat.spans[rule.last][1]) <= layer.end:
        return field._replace(
            covers=(flat.spans[rule.first][0] - layer.start, end - layer.start, rule.plus), unit=rule.unit
        )
    return field


def _element(flat: FlatMessage, layer: MessageLayer, first: int, last: int) -> TlvElement | None:
    """The type-length-value element that has these leaves as its value, if it has siblings."""
    item = next((item for item in flat.computed if item.at == first - 1 and item.end == last), None)
    if item is None or item.codec.is_text or not isinstance(item.rule, Length) or item.rule.unit != 1:
        return None
    group = flat.parents[flat.leaves[item.at].id]
    if group.id == layer.holder or flat.spans[group.id] != (first - 2, last) or len(_sibling_elements(flat, item)) < 2:
        return None
    chain, wanted = _sibling_elements(flat, item), flat.pieces[item.at - 1]
    earlier = sum(flat.pieces[leaf] == wanted for leaf in chain if leaf < item.at - 1)
    recorded = (item.codec.decode(flat.pieces[item.at]) or (0,))[0]
    overhead = recorded - (flat.offsets[last] - flat.offsets[first])
    return TlvElement(chain[0] - layer.start, wanted, earlier, item.codec, overhead)


def _sibling_elements(flat: FlatMessage, item: Computed) -> list[int]:
    """The first leaf of each sibling group whose type has the same size, and whose length has the same codec."""
    group = flat.parents[flat.leaves[item.at].id]
    size = len(flat.pieces[item.at - 1])
    return [
        flat.spans[sibling.id][0]
        for sibling in flat.parents[group.id].children
        if len(sibling.children) > 2
        and not sibling.encoding
        and len(sibling.children[0].data) == size
        and sibling.children[1].codec == item.codec
    ]
