"""An error report, and what the parsers of all formats share."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.process.target import Frame, Stack

DEEPEST = 64
STACK_OVERFLOW = "stack overflow"  # as Go says it
_NUMBER = re.compile(r"-?\b(0x[0-9a-f]+|\d+)\b")
_COLOUR = re.compile(r"\x1b\[[\d;:]{0,40}m")


class BadAccess(NamedTuple):
    """What a sanitizer says of the memory that was misused."""

    buffer: str  # a variable, or the place where the memory was allocated or else freed
    is_write: bool
    is_overrun: bool  # it begins right at the buffer's end, as when a copy runs on
    is_freed: bool = False


class ErrorReport(NamedTuple):
    what: str  # without the message, which often quotes the input
    stack: Stack = ()
    is_fatal: bool = False  # whoever wrote it has died, even if we did not see that
    is_match: bool = False  # of the user's pattern
    is_exception: bool = False  # or a panic, which the target may have caught
    is_uncaught: bool = False  # the runtime wrote it, and not a handler
    is_harmless: bool = False  # it only says that we have hung up, or that the target has turned bad input down
    access: BadAccess | None = None


def exception_report(what: str, frames: Sequence[Frame], is_uncaught: bool, is_harmless: bool) -> ErrorReport:
    """If no frame is the program's own, the standard library is the server."""
    if not any(frame.own for frame in frames):
        frames = [frame._replace(own=True) for frame in frames]
    stack = tuple(frames[:DEEPEST])
    return ErrorReport(what, stack, is_exception=True, is_uncaught=is_uncaught, is_harmless=is_harmless)


def without_numbers(text: str) -> str:
    """The start of a message, as it is the same for any input."""
    return _NUMBER.sub("N", text.strip())[:200]


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def without_column(place: str) -> str:
    parts = place.rsplit(":", 2)
    return ":".join(parts[:2]) if len(parts) == 3 and parts[1].isdigit() and parts[2].isdigit() else place
