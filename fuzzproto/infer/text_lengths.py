"""Numbers in text that give the size of what follows, or the number of things that do."""

import re
from collections.abc import Container, Iterator
from typing import Literal

from fuzzproto.infer.text_tokens import MOST_TEXT, text_end
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.model import Count, Kind, Length
from fuzzproto.session.numbers import DECIMAL, Codec

_NUMBER = re.compile(rb"(?<![\w.])([0-9a-fA-F]{1,8})(?![\w.])(\+?\}?[ \t]*\r?\n|[^\w.\r\n])|(?<![0-9])([0-9]{1,8})(:)")
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_LINE_END = re.compile(rb"\r?\n")
_COLON_PREFIX = re.compile(rb"[1-9][0-9]*:[^0-9]")
_MARKED_NUMBER = re.compile(rb"[^\w-][0-9]+")
_LABEL = re.compile(rb"[\w-]*[^\w\r\n]*\Z")
_NAMED_AS_SIZE = re.compile(rb"len|size")
_COUNT_LINE = re.compile(rb"(?<![\w.])([0-9]{1,4})\r?\n\Z")


def label_before(data: bytes, at: int) -> bytes:
    match = _LABEL.search(data, max(0, at - 32), at)
    return match[0].lower() if match else b""


def body_length(data: bytes, start: int, end: int, labels: Container[bytes] = ()) -> FieldRange | None:
    """A number in a header that is the size of the body after the blank line. Another message may follow the body."""
    blank = _BLANK_LINE.search(data, start, min(text_end(data, start, end), start + 4 * MOST_TEXT))
    if not blank:
        return None
    found = None
    for number in _NUMBER.finditer(data, start, blank.end()):
        if not number[1] or not number[1].isdigit() or b"\n" not in number[2]:
            continue
        value, label = int(number[1]), label_before(data, number.start())
        stop, named = blank.end() + value, label in labels or bool(_NAMED_AS_SIZE.search(label))
        fits = stop == end or (stop < end and (named or data[stop:end] in (b"\n", b"\r\n")))
        if fits and (named or (value and not found)):
            found = FieldRange(
                *number.span(1), Kind.LENGTH, DECIMAL.matching(number[1], value), Length(blank.end(), stop)
            )
    return found


def prefixed_values(data: bytes, start: int, end: int) -> Iterator[FieldRange]:
    """Lengths directly in front of their values, as in `5:hello`, `$5\\r\\nhello`, `{5}\\r\\nhello` or an HTTP chunk.

    Yields each with a group for its element, and the count in front of a row of them.
    """
    at, row = start, list[FieldRange]()
    while (number := _NUMBER.search(data, at, min(end, at + MOST_TEXT))) and text_end(
        data, at, number.end()
    ) == number.end():
        element = _element(data, number, start, end, follows=row[-1].end if row else -1)
        if element is None:
            at = number.end(1) if number[1] else number.end()
            continue
        length, first, at = element
        if row and row[-1].end != first:
            yield from _count(data, start, row)
            row = []
        row.append(FieldRange(first, at, Kind.GROUP))
        yield from (length, row[-1])
    yield from _count(data, start, row)


def _element(
    data: bytes, number: re.Match[bytes], start: int, end: int, follows: int
) -> tuple[FieldRange, int, int] | None:
    """Reads a number as a length prefix, and returns it with the start and end of its whole element.

    A number can fit by chance, so the end of its value must be marked in some way too.
    """
    digits, opener = (number[1], number[2]) if number[1] else (number[3], number[4])
    before = data[max(start, data.rfind(b"\n", start, number.start()) + 1) : number.start()]
    is_line = opener.endswith(b"\n")
    alone = is_line and len(before) <= 1 and not before.isalnum()
    first = number.start() - len(before) if alone else number.start()
    forms: tuple[Literal["decimal", "hex", "HEX"], ...] = (
        ("hex", "decimal") if alone and not before else ("decimal", "hex")
    )
    for form in forms:
        codec = Codec("HEX" if form == "hex" and digits.isupper() else form)
        value, after = codec.decode(digits) or (0, 0)
        stop = number.end() + value
        if after != len(digits) or not value or stop > end or (form == "hex" and not is_line and digits.isalpha()):
            continue
        if alone and _MARKED_NUMBER.fullmatch(data, number.end(), stop) and data[number.end()] not in before:
            continue  # a count, and that line is its first element's length
        closer = _LINE_END.match(data, stop, end) if is_line or opener == b" " else None
        last = closer.end() if closer else stop + (opener == b":" and data[stop : stop + 1] == b",")
        ends_message = end - last <= (opener == b":")
        if is_line and before.endswith(b"{") and b"}" in opener:  # the braces mark the number itself
            marked = stop == end or not data[stop - 1 : stop + 1].isalnum()
        elif is_line:
            marked = (ends_message and not _BLANK_LINE.search(data, number.start(), last)) or (alone and bool(closer))
        elif opener == b":":  # but not a time of day, or a header's value
            in_a_row = last > stop or first == follows or bool(_COLON_PREFIX.match(data, stop, end))
            is_apart = not before[-1:].isspace() and not before.endswith(b":") and not digits.startswith(b"0")
            marked = is_apart and (in_a_row or (ends_message and value > 2))
        else:
            marked = ends_message and value > 2 and data.find(b"\n", number.end(), stop - 1) < 0
        codec = codec.matching(digits, value)
        if marked and codec.encode(value) == digits:
            field = FieldRange(
                number.start(), number.start() + len(digits), Kind.LENGTH, codec, Length(number.end(), stop)
            )
            return field, first, last
    return None


def _count(data: bytes, start: int, row: list[FieldRange]) -> Iterator[FieldRange]:
    number = _COUNT_LINE.search(data, max(start, row[0].start - 8), row[0].start) if row else None
    if number and number[1] == b"%d" % len(row):
        yield FieldRange(*number.span(1), Kind.COUNT, DECIMAL, Count(row[0].start, row[-1].end))
