"""Finds a value in a live message, even if it has moved or changed its size. Standalone scripts embed this file."""

import re
from collections.abc import Callable
from typing import NamedTuple

from fuzzproto.session.numbers import Codec

Ending = bytes | int | None  # a delimiter, a size, or the end of the message


class LocatorField(NamedTuple):
    """A field that must be read to reach the value's end.

    If it is a length, `covers` holds the first field that it covers, the field after the last, and what it adds.
    """

    ending: Ending
    codec: Codec | None = None
    covers: tuple[int, int, int] | None = None
    unit: int = 1
    pads: tuple[int, int] | None = None  # if it is padding: the first field that it pads, and the alignment
    pattern: bytes = b""  # that matches all of it


class TlvElement(NamedTuple):
    """A type-length-value element that holds the value, in a list of such elements."""

    chain: int  # the field at which the list starts
    type: bytes
    skip: int  # how many elements of this type come before it
    codec: Codec  # of the length
    overhead: int  # what the length counts besides the value


class PlainForm(NamedTuple):
    """How to decode an encoded group, and what to find in it."""

    encoding: str
    decode: Callable[[bytes], bytes]
    locator: "FieldLocator"


class FieldLocator(NamedTuple):
    """Finds text by its label, an element by its type, and any other value by reading the fields before it."""

    label: bytes = b""
    occurrence: int = 1
    ending: Ending = None
    fields: tuple[LocatorField, ...] = ()
    first: int = 0  # the value runs from this field to the last
    element: TlvElement | None = None
    pattern: bytes = b""  # for a value that is known by its own form, which is the pattern's group
    plain: PlainForm | None = None

    def find(self, live: bytes) -> bytes | None:
        value = self._find_as_sent(live)
        if value is None or not self.plain:
            return value
        try:
            return self.plain.locator.find(self.plain.decode(value))
        except ValueError:
            return None

    def _find_as_sent(self, live: bytes) -> bytes | None:
        if self.pattern:
            found = re.search(self.pattern, live)
            return found[1] if found else None
        value = self._after_label(live) if self.label else None
        if value or not self.fields:
            return value
        starts = self._starts(live)
        if self.element:
            return _by_type(self.element, live, starts[self.element.chain])
        return live[starts[self.first] : starts[-1]] if starts[self.first] <= starts[-1] <= len(live) else None

    def _after_label(self, live: bytes) -> bytes | None:
        at = -1
        for _ in range(self.occurrence):
            if (at := live.find(self.label, at + 1)) < 0:
                return None
        at += len(self.label)
        return live[at : _end(self.ending, live, at)] or None

    def _starts(self, live: bytes) -> list[int]:
        """The offset of each field. Where a length says that a field ends, that overrides its recorded size."""
        ends: dict[int, tuple[int, int]] = {}  # the field after a span -> the span's first field, and its live size
        starts = [0]
        for following, (ending, codec, covers, unit, pads, pattern) in enumerate(self.fields, 1):
            decoded = codec.decode(live, starts[-1]) if codec else None
            if decoded and covers:
                first, after, plus = covers
                ends.setdefault(after, (first, (decoded[0] - plus) * unit))
            if following in ends:
                first, size = ends[following]
                starts.append(starts[first] + size)
            elif pads:
                starts.append(starts[-1] + (starts[pads[0]] - starts[-1]) % pads[1])
            elif pattern and (content := re.compile(pattern).match(live, starts[-1])):
                starts.append(content.end())
            else:
                starts.append(decoded[1] if decoded else _end(ending, live, starts[-1]))
        return starts


def _end(ending: Ending, live: bytes, at: int) -> int:
    if isinstance(ending, int):
        return at + ending
    stop = re.compile(re.escape(ending) + rb"|[\r\n]").search(live, at) if ending is not None else None
    return stop.start() if stop else len(live)


def _by_type(element: TlvElement, live: bytes, at: int) -> bytes | None:
    skip = element.skip
    while decoded := element.codec.decode(live, at + len(element.type)):
        length, start = decoded
        end = start + max(0, length - element.overhead)
        if live.startswith(element.type, at) and (skip := skip - 1) < 0:
            return live[start:end]
        at = end
    return None
