"""The reports of AddressSanitizer, MemorySanitizer and ThreadSanitizer."""

import re
from collections.abc import Iterator, Sequence

from fuzzproto.execute.error_reports.native import first_stack
from fuzzproto.execute.error_reports.report import BadAccess, ErrorReport
from fuzzproto.process.target import Stack

MARKERS = ("Sanitizer: ",)

_HEADING = re.compile(r"(?P<level>ERROR|WARNING): (?!Leak)\w+Sanitizer: (?P<what>\S+)")
_SUMMARY = re.compile(r"SUMMARY: \w+Sanitizer: (data race|\S+)")
_LOCATED = re.compile(
    r"is located (?P<distance>\d+) bytes (?P<side>to the right of|after|to the left of|before|inside of) "
    r"(global variable '(?P<variable>[^']{1,500})')?"
)
_LOCAL = re.compile(
    r"\[\d+, (?P<end>\d{1,20})\) '(?P<variable>[^']{0,500})'(?P<line> \(line \d+\))? "
    r"<== Memory access at offset (?P<offset>\d{1,20}) (?P<how>.*)"
)
_ORIGIN_FRAMES = 3  # enough to look past a wrapper of malloc


def parse(lines: Sequence[str]) -> Iterator[ErrorReport]:
    """Only the first report, as later ones may be its effects."""
    for number, line in enumerate(lines):
        if heading := _HEADING.search(line):
            body, what = lines[number + 1 :], heading["what"]
            for end, later in enumerate(body):
                if summary := _SUMMARY.search(later):
                    body, what = body[:end], summary[1]
                    break
            stack = first_stack(body)
            yield ErrorReport(what, stack, is_fatal=heading["level"] == "ERROR", access=_access(body, stack))
            return


def _access(body: Sequence[str], stack: Stack) -> BadAccess | None:
    is_write = any("WRITE of size" in line for line in body)
    for number, line in enumerate(body):
        if located := _LOCATED.search(line):
            is_freed = any("freed by thread" in later for later in body[number:])
            is_inside = located["side"] == "inside of"
            if is_freed and not is_inside:  # a wild access, which only happens to be near that memory
                return None
            is_at_end = located["distance"] == "0" and located["side"] in ("to the right of", "after")
            buffer = located["variable"] or _origin(first_stack(body[number:]), stack)
            return BadAccess(buffer, is_write, not is_freed and (is_inside or is_at_end), is_freed) if buffer else None
        if "is located in stack of thread" in line:
            return _local_access(body[number:], is_write)
    return None


def _local_access(lines: Sequence[str], is_write: bool) -> BadAccess | None:
    local, owner = next(filter(None, map(_LOCAL.search, lines)), None), first_stack(lines)
    if not local or not owner:
        return None
    is_overrun = "overflows" in local["how"] and int(local["offset"]) <= int(local["end"])
    return BadAccess(f"{local['variable']}{local['line'] or ''} in {owner[0].function}", is_write, is_overrun)


def _origin(origin: Stack, failing: Stack) -> str:
    """Up to the function that both stacks share, since its callers make no difference to the buffer."""
    running = {frame.function for frame in failing if frame.function}
    frames = []
    for frame in [frame for frame in origin if frame.own][:_ORIGIN_FRAMES]:
        frames.append(str(frame._replace(place=frame.place.rpartition("/")[2])))
        if frame.function in running:
            break
    return " < ".join(frames)
