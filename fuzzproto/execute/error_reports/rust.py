"""Rust's panics, with or without a backtrace."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from fuzzproto.execute.error_reports.report import ErrorReport, exception_report, without_column
from fuzzproto.process.runtimes import has_line, is_runtime
from fuzzproto.process.target import Frame

_MARKER = " panicked at "
MARKERS = (_MARKER,)

_PLACE = re.compile(r"\.rs:\d+:\d+:?$")
_FUNCTION = re.compile(r" \d{1,4}: +(0x[0-9a-f]+ - )?(?P<name>\S.*)")
_HASHES = re.compile(r"\[[0-9a-f]{8,16}\]|::h[0-9a-f]{16}$")
_HANG_UP = re.compile(r"kind: (BrokenPipe|ConnectionReset|ConnectionAborted|NotConnected|UnexpectedEof)")
# The messages of the standard library, each with its name in a finding. Any other is a plain "panic".
_MESSAGES = {
    "index out of bounds": "index out of bounds",
    "out of range for slice": "slice out of range",
    "slice index starts at": "slice out of range",
    "is not a char boundary": "slice inside a character",
    "on a `None` value": "unwrap of None",
    "on an `Err` value": "unwrap of Err",
    "with overflow": "arithmetic overflow",
    "divide by zero": "division by zero",
    "divisor of zero": "division by zero",
}


def parse(lines: Sequence[str]) -> Iterator[ErrorReport]:
    """The first first, since one panic leads to others, as through a poisoned lock."""
    starts = [number for number, line in enumerate(lines) if _MARKER in line and "thread '" in line]
    for start, end in pairwise([*starts, len(lines)]):
        if report := _panic([lines[start].partition(_MARKER)[2], *lines[start + 1 : end]]):
            yield report


def _panic(lines: Sequence[str]) -> ErrorReport | None:
    at = next((number for number, line in enumerate(lines) if _PLACE.search(line)), None)
    if at is None:
        return None
    # Before Rust 1.73, the message comes first, in quotes.
    message = lines[0] if lines[0].startswith("'") else "".join(lines[1:2])
    place = without_column(lines[at].rpartition("', ")[2].removesuffix(":"))
    what = next((name for words, name in _MESSAGES.items() if words in message), "panic")
    frames = _with_place(_backtrace(lines[at + 1 :]), place)
    return exception_report(what, frames, is_uncaught=True, is_harmless=bool(_HANG_UP.search(message)))


def _backtrace(lines: Sequence[str]) -> list[Frame]:
    start = next((number for number, line in enumerate(lines) if line.endswith("stack backtrace:")), len(lines))
    calls: list[tuple[str, str]] = []
    for line in lines[start + 1 :]:
        if calls and "    at " in line:
            calls[-1] = calls[-1][0], without_column(line.partition("    at ")[2])
        elif function := _FUNCTION.search(line):
            calls.append((_HASHES.sub("", function["name"]), ""))
        else:
            break
    return [Frame(name, place, name != "<unknown>" and not is_runtime(name, place)) for name, place in calls]


def _with_place(frames: list[Frame], place: str) -> list[Frame]:
    """A build without debug information still says on which line it panicked."""
    top = next((depth for depth, frame in enumerate(frames) if frame.own), None)
    if top is None:
        return [Frame("", place, True)]
    if not has_line(frames[top].place) and not is_runtime("", place):
        frames[top] = frames[top]._replace(place=place)
    return frames
