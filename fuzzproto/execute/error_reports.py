"""Reads what a target says of its own failures: sanitizer reports, Python tracebacks, and the user's pattern."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from fuzzproto.process.target import Frame, Stack

TRACEBACK, _SANITIZER_MARKER, _UNDEFINED_MARKER = (
    "Traceback (most recent call last):",
    "Sanitizer: ",
    ": runtime error: ",
)
MARKERS = (TRACEBACK, _SANITIZER_MARKER, _UNDEFINED_MARKER)  # text without any of these holds no report
_DEEPEST = 64
_NUMBER = re.compile(r"-?\b(0x[0-9a-f]+|\d+)\b")

_HANG_UP = re.compile(r"(BrokenPipe|Connection(Reset|Aborted|Closed\w*)|SSLEOF|SSLZeroReturn|IncompleteRead)(Error)?$")

_PYTHON_FRAME = re.compile(r'(?P<margin>.{0,200}?)  File "(?P<path>[^"]*)", line (?P<line>\d+), in (?P<function>.+)')
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*(?=:|$)")
_CHAINED = ("another exception occurred:", "the following exception:")
_LOG_LEVEL = re.compile(r"\b(WARNING|ERROR|CRITICAL)\b")
_PYTHON_LIBRARY = re.compile(r"/lib(64)?/python[\d.]+/(?!site-packages|dist-packages)|^<")

_SANITIZER = re.compile(r"(?P<level>ERROR|WARNING): (?!Leak)\w+Sanitizer: (?P<what>.+)")
_SUMMARY = re.compile(r"SUMMARY: \w+Sanitizer: (data race|\S+)")
_UNDEFINED = re.compile(r"(?P<place>\S{1,500}?)(?::\d+)?: runtime error: (?P<what>[^:\n]+)")
_NATIVE_FRAME = re.compile(
    r" #(?P<depth>\d+) +(?:0x[0-9a-f]+ +)?(?:in )?(?P<function>.*?) ?"
    r"(?:(?P<file>\S+?:\d+)(?::\d+)?(?: \(\S+\))?|\((?P<module>[^()]+)\))"
    r"(?: \(BuildId: \w+\))?$",
    re.MULTILINE,
)
_NATIVE_RUNTIME = re.compile(
    r"__interceptor|__[a-z]{1,2}san|__sanitizer|libsanitizer|compiler-rt|"
    r"lib[a-z]{1,2}san\.|libc\.so|__libc_|sysdeps/| _start "
)


class ErrorReport(NamedTuple):
    what: str
    stack: Stack = ()
    is_fatal: bool = False  # whoever wrote it has died, even if we did not see that
    is_match: bool = False  # of the user's pattern


def error_reports(text: str, pattern: str | None = None) -> Iterator[ErrorReport]:
    """The gravest first, and of several tracebacks the last, which is the one that nothing handled."""
    if report := _SANITIZER.search(text):
        summary = _SUMMARY.search(text, report.end())
        what = summary[1] if summary else report["what"].split()[0]
        yield ErrorReport(what, _native_stack(text[report.end() :]), report["level"] == "ERROR")
    lines = text.splitlines()
    for number, line in enumerate(lines):
        if _UNDEFINED_MARKER in line and (undefined := _UNDEFINED.search(line)):
            following = takewhile(lambda later: _UNDEFINED_MARKER not in later, lines[number + 1 : number + _DEEPEST])
            stack = _native_stack("\n".join(following)) or (Frame("", undefined["place"], True),)
            yield ErrorReport(_NUMBER.sub("N", undefined["what"]).strip(), stack)
    for number in reversed(range(len(lines))):
        if TRACEBACK in lines[number] and (traceback := _traceback(lines, number + 1)):
            yield traceback
    for match in re.finditer(pattern, text, re.MULTILINE) if pattern else ():
        yield ErrorReport(f'logged "{without_numbers(match[0])}"', is_match=True)


def own_error_reports(text: str, pattern: str | None) -> Iterator[ErrorReport]:
    """Without those that only say that we have hung up, which we do all the time."""
    return (report for report in error_reports(text, pattern) if not _HANG_UP.search(report.what))


def without_numbers(text: str) -> str:
    """The start of a message, as it is the same for any input."""
    return _NUMBER.sub("N", text.strip())[:200]


def is_uncaught(text: str) -> bool:
    """Whether the last traceback comes from the interpreter, rather than from a handler that logs it."""
    starts = [found.start() for found in re.finditer(re.escape(TRACEBACK), text)]
    chain = next((at for at in reversed(starts) if not text[:at].rstrip().endswith(_CHAINED)), 0)
    heading = text[:chain].rstrip("\n").rpartition("\n")[2]
    outermost = _PYTHON_FRAME.search(text, starts[-1]) if starts else None
    is_whole = outermost and outermost["function"] in ("<module>", "_run_module_as_main")
    return heading.startswith("Exception in thread") or bool(is_whole and not _LOG_LEVEL.search(heading))


def _traceback(lines: list[str], first: int) -> ErrorReport | None:
    """A logger may put a margin before each line. The exception's message is left out, as it often quotes the input."""
    frames: list[Frame] = []
    margin = 0
    for number in range(first, len(lines)):
        if frame := _PYTHON_FRAME.fullmatch(lines[number]):
            place = f"{frame['path']}:{frame['line']}"
            frames.append(Frame(frame["function"], place, not _PYTHON_LIBRARY.search(frame["path"])))
            margin = len(frame["margin"])
        elif not frames:
            return None
        elif exception := _EXCEPTION.match(lines[number], margin):
            if not any(frame.own for frame in frames):  # the standard library is the server
                frames = [frame._replace(own=True) for frame in frames]
            return ErrorReport(exception[0], tuple(frames[::-1][:_DEEPEST]))
    return None


def _native_stack(text: str) -> Stack:
    """The first stack of a report. Those after it say where the memory came from."""
    lines: list[re.Match[str]] = []
    for line in _NATIVE_FRAME.finditer(text):
        if int(line["depth"]) != len(lines) or len(lines) == _DEEPEST:
            break
        lines.append(line)
    # clang links its runtime into the program, where only the lack of source lines gives it away.
    first_own = next((depth for depth, line in enumerate(lines) if line["file"] and _is_own(line)), 0)
    return tuple(
        Frame(line["function"], line["file"] or line["module"].rpartition("/")[2], depth >= first_own and _is_own(line))
        for depth, line in enumerate(lines)
    )


def _is_own(line: re.Match[str]) -> bool:
    return not _NATIVE_RUNTIME.search(line[0])
