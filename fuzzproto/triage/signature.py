"""Names a failure so that those of one bug get the same name."""

import re

from fuzzproto.execute.executor import Failure, FailureKind
from fuzzproto.session.case import Case
from fuzzproto.session.edits import WHOLE_LEG
from fuzzproto.target.tracer import FAULTS

_TRACEBACK = "Traceback (most recent call last):"
_FRAME = re.compile(r'^  File "(?P<path>[^"]*)", line (?P<line>\d+), in (?P<function>.+)$', re.MULTILINE)
_EXCEPTION = re.compile(r"^[A-Za-z_][\w.]*", re.MULTILINE)
_LIBRARY = re.compile(r"/lib(64)?/python[\d.]+/(?!site-packages|dist-packages)|^<")
_SANITIZER = re.compile(r"^SUMMARY: \w+Sanitizer: (\S+)", re.MULTILINE)
_SANITIZER_FRAME = re.compile(r"^ +#\d+ 0x[0-9a-f]+ +(?:in (?P<function>\S+) )?(?P<place>.*)$", re.MULTILINE)
_SANITIZER_RUNTIME = re.compile(
    r"__interceptor|__asan|__sanitizer|libsanitizer|compiler-rt|lib[a-z]{1,2}san\.|libc\.so"
)


def signature(failure: Failure, case: Case) -> str:
    """Where the target failed, if that is known. Otherwise, where the case was mutated."""
    death = failure.death
    if death is None:
        symptom = "stopped listening" if failure.kind is FailureKind.CRASH else "stopped answering"
        return f"{symptom} after {_place(failure, case)}"
    found = _sanitizer(failure.output) or (death.code > 0 and _traceback(failure.output))
    is_telling = death.site or (death.code < 0 and -death.code not in FAULTS)  # SIGPIPE, say, has no one place
    return found or (str(death) if is_telling else f"{death} after {_place(failure, case)}")


def _place(failure: Failure, case: Case) -> str:
    edited = [move for move in case.connections[0] if move.edits]
    if failure.kind is FailureKind.HANG and failure.stalled_at is not None and failure.stalled_at >= 0:
        return f"leg {failure.stalled_at + 1}"
    if not edited or failure.kind is FailureKind.HANG:
        return f"leg {case.leg + 1}"
    move = next((move for move in edited if move.leg == failure.stalled_at), edited[0])
    token = move.edits[0].token
    return f"leg {move.leg + 1}" + ("" if token == WHOLE_LEG else f", token {token}")


def _traceback(output: str) -> str | None:
    """The exception and the last frame outside the standard library. The message often quotes the input."""
    frames = list(_FRAME.finditer(output, max(0, output.rfind(_TRACEBACK))))
    exception = _EXCEPTION.search(output, frames[-1].end()) if frames else None
    if not exception:
        return None
    frame = next((frame for frame in reversed(frames) if not _LIBRARY.search(frame["path"])), frames[-1])
    line = "" if exception[0] == "RecursionError" else f":{frame['line']}"  # the limit strikes on any line of the loop
    return f"{exception[0]} in {frame['function']} ({frame['path'].rpartition('/')[2]}{line})"


def _sanitizer(output: str) -> str | None:
    summary = _SANITIZER.search(output)
    report = output[max(0, output.rfind("==ERROR: ")) :]
    frame = next(
        (frame for frame in _SANITIZER_FRAME.finditer(report) if not _SANITIZER_RUNTIME.search(frame[0])), None
    )
    if not summary or not frame:
        return None
    place = frame["place"].split(" (BuildId")[0].strip("() ").rpartition("/")[2]
    return f"{summary[1]} in {frame['function']} ({place})" if frame["function"] else f"{summary[1]} at {place}"
