"""Splits bytes of unknown layout into the strings that show through, and blobs."""

import re
from collections.abc import Iterator

from fuzzproto.infer.fields import Field
from fuzzproto.infer.text import text_fields
from fuzzproto.session.model import Kind

_PRINTABLE_RUN = re.compile(rb"[\w/{\[<][\x20-\x7e]{3}[\t\r\n\x20-\x7e]*")
_WORDS = re.compile(rb"[a-z]{3}|[A-Z]{3}|[0-9]{3}")  # random bytes make short printable runs, but rarely these
_MOST_STRINGS = 100


def binary_fields(data: bytes, start: int, end: int) -> Iterator[Field]:
    at, strings = start, 0
    for run in _PRINTABLE_RUN.finditer(data, start, end):
        if not _WORDS.search(run[0]):
            continue
        if at < run.start():
            yield Field(at, run.start(), Kind.BLOB)
        yield Field(*run.span(), Kind.GROUP)
        yield from text_fields(data, *run.span())
        at, strings = run.end(), strings + 1
        if strings == _MOST_STRINGS:
            break
    if at < end:
        yield Field(at, end, Kind.BLOB)
