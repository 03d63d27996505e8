"""Finds the elements, attributes and text of XML."""

import re
from itertools import pairwise
from xml.parsers import expat

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.token_tree import Bounds

_MOST_BYTES = 8000  # the rest is split as any other text
_LONGEST_TRAILER = 24  # such as a NUL, or the end tag of a stream
_PROLOG = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*+)?>)*+", re.DOTALL)
_START = re.compile(rb"<[A-Za-z_]")
_TAG = re.compile(rb"""<(?:[^"'>]++|"[^"]*+"|'[^']*+')*+>""")
_ATTRIBUTE = re.compile(rb"""\s++[^\s=]++\s*+=\s*+(?:"[^"]*+"|'[^']*+')""")
_WRAPPER = b"<w>"  # with which a row of elements, as in a stream of stanzas, is one document


def claim_xml(field_map: FieldMap, start: int, end: int) -> bool:
    """Claims a range of text if it is well-formed so far. Elements may be left open. Returns whether it is."""
    data, stop = field_map.data, min(end, start + _MOST_BYTES)
    prolog = _PROLOG.match(data, start, stop)
    first = prolog.end() if prolog else start
    if not _START.match(data, first, stop):
        return False
    tags, elements = _markup(data, first, stop)
    if not elements:
        return False
    for element in elements:
        field_map.group(*element, typed="xml")
    for tag in tags:
        for attribute in _ATTRIBUTE.finditer(data, *tag):
            field_map.group(*attribute.span())
    for piece in pairwise(sorted({start, end, *(at for tag in tags for at in tag)})):
        field_map.mark_text(*piece)
    return True


def _markup(data: bytes, start: int, end: int) -> tuple[list[Bounds], list[Bounds]]:
    """The tags and the whole elements. expat is not shown the DOCTYPE, so it has no entity that it could expand."""
    parser = expat.ParserCreate("utf-8")
    parser.UseForeignDTD(True)  # an entity that is not declared is then skipped
    tags: list[Bounds] = []
    elements: list[Bounds] = []
    path: list[Bounds] = []

    def current_tag() -> Bounds:
        tag = _TAG.match(data, start + parser.CurrentByteIndex - len(_WRAPPER), end)
        return tag.span() if tag else (end, end)

    def on_start(name: str, attributes: object) -> None:
        path.append(current_tag())
        tags.append(path[-1])

    def on_end(name: str) -> None:
        if not path:
            raise expat.ExpatError
        first, after = path.pop()
        if not data.endswith(b"/>", first, after):
            tags.append(current_tag())
        elements.append((first, tags[-1][1]))

    parser.Parse(_WRAPPER)
    parser.StartElementHandler, parser.EndElementHandler = on_start, on_end
    try:
        parser.Parse(data[start:end])
    except expat.ExpatError:
        if path or not tags or end - tags[-1][1] > _LONGEST_TRAILER:
            return [], []
    return tags, elements
