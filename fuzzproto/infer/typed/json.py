"""Finds the values of JSON. Its members and tokens are those of any text."""

import json
import re
from collections.abc import Iterator

from fuzzproto.infer.text_tokens import MOST_TEXT
from fuzzproto.infer.token_tree import Bounds

_START = re.compile(rb'\{\s*+"|\[\s*+[\[{"]')
_PART = re.compile(rb'(?P<key>"(?:[^"\\]|\\.)*+"\s*+:)|"(?:[^"\\]|\\.)*+"|[][{}]|[-+.\w]++')
_MOST_TRIES = 8


def json_values(data: bytes, start: int, end: int) -> Iterator[Bounds]:
    """The values of the JSON objects and arrays in some text, at any depth."""
    end, failures = min(end, start + MOST_TEXT), 0
    if not (first := _START.search(data, start, end)):
        return
    text, decoder = data[start:end].decode("latin1"), json.JSONDecoder()
    while first and failures < _MOST_TRIES:
        try:
            stop = start + decoder.raw_decode(text, first.start() - start)[1]
        except (ValueError, RecursionError):
            stop, failures = first.start() + 1, failures + 1
        else:
            yield from _values(data, first.start(), stop)
        first = _START.search(data, stop, end)


def _values(data: bytes, start: int, end: int) -> Iterator[Bounds]:
    openings = []
    for part in _PART.finditer(data, start, end):
        if part[0] in b"[{":
            openings.append(part.start())
        elif part[0] in b"]}":
            yield openings.pop(), part.end()
        elif not part["key"]:
            yield part.span()
