"""The reports of UndefinedBehaviorSanitizer."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from fuzzproto.execute.error_reports.native import first_stack
from fuzzproto.execute.error_reports.report import DEEPEST, ErrorReport, without_numbers
from fuzzproto.process.target import Frame

_MARKER = ": runtime error: "
MARKERS = (_MARKER,)

_LAST_NUMBER = re.compile(r":\d+$")


def parse(lines: Sequence[str]) -> Iterator[ErrorReport]:
    if any("goroutine " in line for line in lines):  # Go's panics use the same words
        return
    for number, line in enumerate(lines):
        before, _, message = line.partition(_MARKER)
        place, what = _LAST_NUMBER.sub("", before.rpartition(" ")[2]), message.partition(":")[0]
        if place and what:
            following = takewhile(lambda later: _MARKER not in later, lines[number + 1 : number + DEEPEST])
            yield ErrorReport(without_numbers(what), first_stack(following) or (Frame("", place, True),))
