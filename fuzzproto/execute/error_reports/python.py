"""Python's tracebacks."""

import re
from collections.abc import Iterator, Sequence

from fuzzproto.execute.error_reports.report import ErrorReport, exception_report
from fuzzproto.process.target import Frame

_TRACEBACK = "Traceback (most recent call last):"
MARKERS = (_TRACEBACK,)

_FRAME = re.compile(r'(?P<margin>.{0,200}?)  File "(?P<path>[^"]*)", line (?P<line>\d+), in (?P<function>.+)')
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*(?=:|$)")
_CHAINED = ("another exception occurred:", "the following exception:")
_LOG_LEVEL = re.compile(r"\b(WARNING|ERROR|CRITICAL)\b")
_LIBRARY = re.compile(r"/lib(64)?/python[\d.]+/(?!site-packages|dist-packages)|^<")
_HANG_UP = re.compile(r"(BrokenPipe|Connection(Reset|Aborted|Closed\w*)|SSLEOF|SSLZeroReturn|IncompleteRead)(Error)?$")


def parse(lines: Sequence[str]) -> Iterator[ErrorReport]:
    """The last first, which is the one that nothing handled."""
    end = len(lines)
    for number in reversed(range(len(lines))):
        if _TRACEBACK in lines[number]:
            if report := _traceback(lines[number + 1 : end]):
                yield report
            end = number + 1  # an exception's message may quote the heading


def is_uncaught(text: str) -> bool:
    """Whether the last traceback comes from the interpreter, rather than from a handler that logs it."""
    starts = [found.start() for found in re.finditer(re.escape(_TRACEBACK), text)]
    chain = next((at for at in reversed(starts) if not text[:at].rstrip().endswith(_CHAINED)), 0)
    heading = text[:chain].rstrip("\n").rpartition("\n")[2]
    outermost = _FRAME.search(text, starts[-1]) if starts else None
    is_whole = outermost and outermost["function"] in ("<module>", "_run_module_as_main")
    return heading.startswith("Exception in thread") or bool(is_whole and not _LOG_LEVEL.search(heading))


def _traceback(lines: Sequence[str]) -> ErrorReport | None:
    """A logger may put a margin before each line."""
    frames: list[Frame] = []
    margin = 0
    for line in lines:
        if frame := _FRAME.fullmatch(line):
            place = f"{frame['path']}:{frame['line']}"
            frames.append(Frame(frame["function"], place, not _LIBRARY.search(frame["path"])))
            margin = len(frame["margin"])
        elif not frames:
            return None
        elif exception := _EXCEPTION.match(line, margin):
            is_hang_up = bool(_HANG_UP.search(exception[0]))
            return exception_report(exception[0], frames[::-1], is_uncaught=False, is_harmless=is_hang_up)
    return None
