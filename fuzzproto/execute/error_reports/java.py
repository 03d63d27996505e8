"""The stack traces of the JVM."""

import re
from collections.abc import Iterator, Sequence

from fuzzproto.execute.error_reports.report import ErrorReport, exception_report
from fuzzproto.execute.error_reports.traces import StackTrace, traces
from fuzzproto.process.target import Frame

_UNCAUGHT = 'Exception in thread "'
MAIN_THREAD_DIED = f'{_UNCAUGHT}main"'
MARKERS = (_UNCAUGHT, "\tat ")

_FRAME = re.compile(r"\tat (?P<method>[^\s(]+)\((?P<place>[^()\t]*)\)")
_EXCEPTION = re.compile(r"(?<![\w.$])[\w.$]{0,300}(Exception|Error|Throwable)(?=:|$)")
_THROWN = re.compile(r'(Exception in thread "[^"]{0,300}"|Caused by:) (?P<name>[\w.$]+)')
_SHARED = re.compile(r"\.\.\. (?P<count>[1-9]\d{0,3}) (more|common frames)")
_LIBRARY = ("java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.")
_MISTAKES = ("java.lang.", "java.util.", "java.nio.Buffer")  # the packages of the exceptions that a bug causes
_HANG_UP = re.compile(r"Broken pipe|Connection reset|Socket (is )?closed|EOFException|ClosedChannelException")


def parse(lines: Sequence[str]) -> Iterator[ErrorReport]:
    """Those that nothing caught come first."""
    chains: list[list[StackTrace]] = []
    for trace in traces(lines, _frame, _is_heading):
        if chains and "Caused by: " in trace.heading:
            chains[-1].append(trace)
        elif "Suppressed: " not in trace.heading:
            chains.append([trace])
    return iter(sorted(map(_report, chains), key=lambda report: not report.is_uncaught))


def _report(chain: Sequence[StackTrace]) -> ErrorReport:
    """It is named by its root cause, whose trace leaves out the frames that it shares with the one before."""
    frames: list[Frame] = []
    for trace in chain:
        shared = _SHARED.search(trace.after)
        frames = [*trace.frames, *(frames[-int(shared["count"]) :] if shared else ())]
    heading, is_uncaught = chain[-1].heading, _UNCAUGHT in chain[0].heading
    what = _name(heading)
    is_harmless = bool(_HANG_UP.search(heading)) or not (is_uncaught or what.startswith(_MISTAKES))
    return exception_report(what, frames, is_uncaught, is_harmless)


def _name(line: str) -> str:
    if thrown := _THROWN.search(line):
        return thrown["name"]
    exception = _EXCEPTION.search(line)
    return exception[0] if exception else ""


def _is_heading(line: str) -> bool:
    return bool(_name(line))


def _frame(line: str) -> Frame | None:
    if not (frame := _FRAME.search(line)):
        return None
    # A module or a class loader may come before the class. The name of a lambda's class differs from run to run.
    method = frame["method"].partition("/0x")[0].rpartition("/")[2]
    return Frame(method, frame["place"], not (method.startswith(_LIBRARY) or "$$Lambda" in method))
