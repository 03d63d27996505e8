"""Splits text into strings, numbers and delimiters, grouped into lines and into fields between spaces."""

import re
from collections.abc import Iterator

from fuzzproto.infer.fields import Field
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.numbers import DECIMAL

_MOST_LINES = 200  # the rest of a long text stays one token, so that a file's contents do not drown the commands
_MOST_TOKENS = 2000

_CHARACTER = rb"[\t\r\n\x20-\x7e]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
_TEXT = re.compile(rb"(?:[\t\r\n\x20-\x7e]++|%s)*+" % _CHARACTER)
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_FIELD = re.compile(rb"[^ \t\r\n]+")
_ATOM = re.compile(
    rb"""(?P<number>[0-9]{1,20}(?![\w\x80-\xff]))
       | (?P<string>[\w\x80-\xff]+(?:-(?=[A-Za-z])[\w\x80-\xff]+)*)
       | (?P<delimiter>\r\n|[ \t]+|.)""",
    re.VERBOSE | re.DOTALL,
)
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_SIZE = re.compile(rb"(?<![\w.])([1-9][0-9]{0,9})\}?[ \t]*\r?\n")


def text_end(data: bytes, start: int = 0, end: int | None = None) -> int:
    """Where the UTF-8 text that begins at `start` stops."""
    match = _TEXT.match(data, start, len(data) if end is None else end)
    return match.end() if match else start


def starts_as_text(data: bytes) -> bool:
    """True for text with any terminator, and for lines of text in front of a binary body."""
    end = text_end(data)
    return end >= len(data.rstrip(b"\0\x03\x04")) >= len(data) - 1 or data.rfind(b"\r\n", 0, end) >= 2


def text_fields(data: bytes, start: int, end: int) -> Iterator[Field]:
    budget, at = _MOST_TOKENS, start
    for _, line in zip(range(_MOST_LINES), _LINE.finditer(data, start, end), strict=False):
        atoms = [atom for _, atom in zip(range(budget), _ATOM.finditer(data, *line.span()), strict=False)]
        if not atoms:
            break
        budget, at = budget - len(atoms), atoms[-1].end()
        yield Field(line.start(), at, Kind.GROUP)
        yield from (Field(*word.span(), Kind.GROUP) for word in _FIELD.finditer(data, line.start(), at))
        for atom in atoms:
            kind = Kind(atom.lastgroup or "")
            yield Field(*atom.span(), kind, DECIMAL.matching(atom[0], int(atom[0])) if kind is Kind.NUMBER else None)
    if at < end:
        yield Field(at, end, Kind.STRING)


def body_length(data: bytes) -> Field | None:
    """A number that ends a line, and is the size of all that follows that line or the next blank one."""
    head_end = text_end(data)
    blank = _BLANK_LINE.search(data, 0, head_end)
    last_line_end = len(data) - (2 if data.endswith(b"\r\n") else data.endswith(b"\n"))
    numbers = _SIZE.finditer(data, 0, blank.end() if blank else head_end)
    for _, number in zip(range(_MOST_LINES // 2), numbers, strict=False):
        for start in (blank.end(), number.end()) if blank else (number.end(),):
            end = start + int(number[1])
            if end in (len(data), last_line_end):
                return Field(*number.span(1), Kind.LENGTH, DECIMAL, Length(start, end))
    return None
