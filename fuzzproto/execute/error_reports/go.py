"""Go's panics and fatal errors, also those that a handler has recovered from and logged with their stack."""

import re
from collections.abc import Iterator, Sequence

from fuzzproto.execute.error_reports.report import ErrorReport, exception_report, without_numbers
from fuzzproto.process.runtimes import is_runtime
from fuzzproto.process.target import Frame

MARKERS = ("panic: ", " [running")

_RUNNING = re.compile(r"goroutine \d+ (\S+ ){0,3}\[running")
_PLACE = re.compile(r"\t(?P<place>[^\t]{1,500}?\.(go|s):\d+)")
_RUNTIME_ERROR = re.compile(r"runtime error: (?P<what>[^:\[]+)")
_FATAL_ERROR = "fatal error: "
_HANG_UP = re.compile(r"broken pipe|connection reset by peer|abort Handler")
_HEADING_LINES = 40  # the runtime's own stack may lie between the message and the goroutine's


def parse(lines: Sequence[str]) -> Iterator[ErrorReport]:
    """One that ended the program comes first."""
    starts = [number for number, line in enumerate(lines) if _RUNNING.search(line)]
    reports = []
    for earlier, start, end in zip([0, *starts], starts, [*starts[1:], len(lines)], strict=False):
        heading = lines[max(earlier, start - _HEADING_LINES) : start + 1]
        if report := _report(heading, _frames(lines[start + 1 : end])):
            reports.append(report)
    return iter(sorted(reports, key=lambda report: not report.is_uncaught))


def _report(heading: Sequence[str], frames: list[Frame]) -> ErrorReport | None:
    # What lies above the call of `panic` are deferred functions, such as the one that logs it.
    panics = [depth for depth, frame in enumerate(frames) if frame.function in ("panic", "runtime.gopanic")]
    is_uncaught = any(line.startswith(("panic: ", _FATAL_ERROR)) for line in heading)
    if not frames or not (panics or is_uncaught):
        return None
    message = next((line for line in reversed(heading) if _is_message(line)), "")
    panicking = frames[panics[-1] + 1 :] if panics else frames
    return exception_report(_what(message), panicking, is_uncaught, is_harmless=bool(_HANG_UP.search(message)))


def _is_message(line: str) -> bool:
    is_frame = bool(_PLACE.search(line)) or "panic(" in line
    return not is_frame and any(word in line for word in ("panic", "runtime error: ", _FATAL_ERROR))


def _what(message: str) -> str:
    if error := _RUNTIME_ERROR.search(message):
        return without_numbers(error["what"].partition(" with length")[0])
    if message.startswith(_FATAL_ERROR):
        return without_numbers(message.removeprefix(_FATAL_ERROR))
    return "panic"


def _frames(lines: Sequence[str]) -> list[Frame]:
    """Each takes two lines: the call, and its place after a tab."""
    frames = []
    for call, below in zip(lines[::2], lines[1::2], strict=False):
        place = _PLACE.search(below)
        if not place or not call.endswith(")"):
            break
        function = call.rpartition("(")[0].rpartition(" ")[2]
        frames.append(Frame(function, place["place"], not is_runtime(function, place["place"])))
    return frames
