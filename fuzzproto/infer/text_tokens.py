"""Splits text into strings, numbers and delimiters, and finds the groups that punctuation makes of them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fuzzproto.session.model import Kind
from fuzzproto.session.numbers import DECIMAL, Codec

MOST_TEXT = 6000  # bytes; the rest of a long text stays one token, so that a file's contents do not drown the commands

_CHARACTER = rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
_TEXT = re.compile(rb"(?:[\t\r\n\x20-\x7e]++|%s)*+" % _CHARACTER)
_ATOM = re.compile(
    rb"""(?P<number>[0-9]{1,20}(?![\w\x80-\xff]))
       | (?P<string>[\w\x80-\xff]+(?:-(?=[A-Za-z])[\w\x80-\xff]+)*)
       | (?P<delimiter>\r\n|[ \t]+|.)""",
    re.VERBOSE | re.DOTALL,
)
_ATOM_KINDS = {index: Kind(name) for name, index in _ATOM.groupindex.items()}
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_FIELD = re.compile(rb"[^ \t\r\n]+")
_QUOTED = rb'"(?:[^"\\\r\n]|\\.)*+"'
_PUNCTUATION = re.compile(_QUOTED + rb"|(?<!\w)'[^'\r\n]*+'|[][{}()<>,]")
_CLOSERS = dict(zip(b"[{(<", b"]})>", strict=True))
_ASSIGNMENT = re.compile(rb"(?<![\w.-])[\w.-]++=(%s|[^\s&;,\"<>]*+)(?:[&;,] ?)?" % _QUOTED)
_HEADER = re.compile(rb"(?m)^[\w-]++: *+([^\r\n]+)")


def text_end(data: bytes, start: int, end: int) -> int:
    """Where the UTF-8 text that begins at `start` stops."""
    match = _TEXT.match(data, start, end)
    return match.end() if match else start


def is_text_message(data: bytes) -> bool:
    """True for text with any terminator, and for lines of text in front of a binary body."""
    stop = text_end(data, 0, min(len(data), MOST_TEXT))
    terminator_size = 1 if data.endswith((b"\0", b"\x03", b"\x04")) else 0
    return stop >= min(len(data), MOST_TEXT - 3) - terminator_size or data.find(b"\r\n", 0, stop) > 0


def atoms(data: bytes, start: int, end: int) -> Iterator[tuple[int, int, Kind, Codec | None]]:
    for atom in _ATOM.finditer(data, start, end):
        first, last = atom.span()
        if first > start + MOST_TEXT // 2:
            yield first, end, Kind.STRING, None
            return
        kind = _ATOM_KINDS[atom.lastindex or 0]
        yield first, last, kind, DECIMAL.matching(atom[0], int(atom[0])) if kind is Kind.NUMBER else None


def text_groups(data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Proposes groups, surest first: quotes and brackets, lines, key-value pairs, and fields between spaces."""
    limit = min(end, start + MOST_TEXT)
    if limit < end:
        limit = max(
            start, data.rfind(b"\n", start, limit) + 1, data.rfind(b" ", start, limit), data.rfind(b",", start, limit)
        )
    yield from _bracketed(data, start, limit)
    yield from (line.span() for line in _LINE.finditer(data, start, limit))
    for pair in _ASSIGNMENT.finditer(data, start, limit):
        yield from (pair.span(), pair.span(1))
    yield from (header.span(1) for header in _HEADER.finditer(data, start, limit))
    yield from (field.span() for field in _FIELD.finditer(data, start, limit))


class _OpenBracket(NamedTuple):
    closer: int
    member_starts: list[int]


def _bracketed(data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Each pair with and without its marks, and the members between its commas, which gives JSON its structure."""
    path: list[_OpenBracket] = []
    for mark in _PUNCTUATION.finditer(data, start, end):
        char = mark[0][0]
        if len(mark[0]) > 1:
            yield from (mark.span(), (mark.start() + 1, mark.end() - 1))
        elif char in _CLOSERS:
            path.append(_OpenBracket(_CLOSERS[char], [mark.end()]))
        elif char == ord(",") and path:
            path[-1].member_starts.append(mark.end())
        elif path and char == path[-1].closer:
            members = path.pop().member_starts
            yield members[0] - 1, mark.end()
            yield from zip(members, [*members[1:], mark.start()], strict=True)  # with its comma, it can be repeated
