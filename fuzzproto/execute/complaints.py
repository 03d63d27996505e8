"""Reads what a target says of its own failures: sanitizer reports, Python tracebacks, and the user's pattern."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from fuzzproto.process.target import Frame, Stack

MARKERS = ("Traceback (most recent call last):", "Sanitizer: ", ": runtime error: ")
LOGGED = "logged "
_DEEPEST = 64
_NUMBER = re.compile(r"-?\b(0x[0-9a-f]+|\d+)\b")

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


class Complaint(NamedTuple):
    what: str
    stack: Stack = ()
    is_fatal: bool = False  # whoever wrote it has died, even if we did not see that


def complaints(text: str, pattern: re.Pattern[str] | None = None) -> Iterator[Complaint]:
    """The gravest first, and of several tracebacks the last, which is the one that nothing handled."""
    if report := _SANITIZER.search(text):
        summary = _SUMMARY.search(text, report.end())
        what = summary[1] if summary else report["what"].split()[0]
        yield Complaint(what, _native_stack(text[report.end() :]), report["level"] == "ERROR")
    lines = text.splitlines()
    for number, line in enumerate(lines):
        if MARKERS[2] in line and (undefined := _UNDEFINED.search(line)):
            following = takewhile(lambda later: MARKERS[2] not in later, lines[number + 1 : number + _DEEPEST])
            stack = _native_stack("\n".join(following)) or (Frame("", undefined["place"], True),)
            yield Complaint(_NUMBER.sub("N", undefined["what"]).strip(), stack)
    for number in reversed(range(len(lines))):
        if MARKERS[0] in lines[number] and (traceback := _traceback(lines, number + 1)):
            yield traceback
    for match in pattern.finditer(text) if pattern else ():
        yield Complaint(f'{LOGGED}"{_NUMBER.sub("N", match[0].strip())[:200]}"')


def is_uncaught(text: str) -> bool:
    """Whether the last traceback comes from the interpreter, rather than from a handler that logs it."""
    starts = [found.start() for found in re.finditer(re.escape(MARKERS[0]), text)]
    chain = next((at for at in reversed(starts) if not text[:at].rstrip().endswith(_CHAINED)), 0)
    heading = text[:chain].rstrip("\n").rpartition("\n")[2]
    outermost = _PYTHON_FRAME.search(text, starts[-1]) if starts else None
    is_whole = outermost and outermost["function"] in ("<module>", "_run_module_as_main")
    return heading.startswith("Exception in thread") or bool(is_whole and not _LOG_LEVEL.search(heading))


def _traceback(lines: list[str], first: int) -> Complaint | None:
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
            return Complaint(exception[0], tuple(frames[::-1][:_DEEPEST]))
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
