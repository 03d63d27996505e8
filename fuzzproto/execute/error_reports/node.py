"""The errors of Node.js."""

import re
from collections.abc import Iterator, Sequence

from fuzzproto.execute.error_reports.report import STACK_OVERFLOW, ErrorReport, exception_report, without_column
from fuzzproto.execute.error_reports.traces import StackTrace, traces
from fuzzproto.process.runtimes import has_line
from fuzzproto.process.target import Frame

_AT, _LAST_LINE, _NO_ERROR = "    at ", "Node.js v", "(Use `node --trace-uncaught"
MARKERS = (_AT, _NO_ERROR)

_ERROR = re.compile(r"(?<![\w$])(?P<name>[\w$]{0,100}(Error|Exception))( \[(?P<code>\w{1,100})\])?(?=:|$)")
_MISTAKES = ("TypeError", "RangeError", "ReferenceError", "SyntaxError", "URIError", "AssertionError")
_UNHANDLED = re.compile(r"uncaught|unhandled", re.IGNORECASE)
_HANG_UP = re.compile(r"\b(ECONNRESET|EPIPE|ERR_STREAM_(PREMATURE_CLOSE|DESTROYED|WRITE_AFTER_END))\b")
_LIBRARY = ("node:", "internal/", "<anonymous>", "native", "index ")


def parse(lines: Sequence[str]) -> Iterator[ErrorReport]:
    """The last first. If Node.js has ended, that is the one that nothing caught."""
    is_uncaught = any(line.startswith(_LAST_LINE) for line in lines)
    if place := _place_of_thrown_value(lines):
        yield exception_report("uncaught value", [Frame("", place, True)], is_uncaught=True, is_harmless=False)
        is_uncaught = False
    for trace in reversed(list(traces(lines, _frame, lambda line: bool(_ERROR.search(line))))):
        yield _report(trace, is_uncaught)
        is_uncaught = False


def _report(trace: StackTrace, is_uncaught: bool) -> ErrorReport:
    error, hang_up = _ERROR.search(trace.heading), _HANG_UP.search(trace.heading)
    assert error
    what = hang_up[0] if hang_up else error[0]
    if "Maximum call stack size exceeded" in trace.heading:
        what = STACK_OVERFLOW
    is_bug = is_uncaught or error["name"] in _MISTAKES or _UNHANDLED.search(trace.heading)
    is_harmless = bool(hang_up) or not is_bug
    return exception_report(what, trace.frames, is_uncaught, is_harmless)


def _place_of_thrown_value(lines: Sequence[str]) -> str:
    """What is no Error has no stack. Node.js shows its place, the source line, and a caret under that."""
    if not any(line.startswith(_NO_ERROR) for line in lines):
        return ""
    places = [place for place, caret in zip(lines, lines[2:], strict=False) if caret.strip() == "^" and has_line(place)]
    return places[-1] if places else ""


def _frame(line: str) -> Frame | None:
    call = line.partition(_AT)[2].removesuffix(" {").removesuffix(",").removeprefix("async ")
    function, _, place = call[:-1].partition(" (") if call.endswith(")") else ("", "", call)
    place = without_column(place)
    if not has_line(place) and not place.startswith(_LIBRARY):
        return None
    return Frame(function, place.removeprefix("file://"), not place.startswith(_LIBRARY))
