"""The stacks that the sanitizers print."""

import re
from collections.abc import Iterable

from fuzzproto.execute.error_reports.report import DEEPEST, without_column
from fuzzproto.process.procfs import SYSTEM_LIBRARY
from fuzzproto.process.runtimes import has_line
from fuzzproto.process.target import Frame, Stack, without_runtime

_FRAME = re.compile(r" #(?P<depth>\d{1,4}) +(?:0x[0-9a-f]+ +)?(?:in )?(?P<rest>.*)")


def first_stack(lines: Iterable[str]) -> Stack:
    frames: list[Frame] = []
    for found in filter(None, map(_FRAME.search, lines)):
        if int(found["depth"]) != len(frames) or len(frames) == DEEPEST:
            break
        frames.append(_frame(found["rest"]))
    stack = without_runtime(frames)
    # clang links its runtime into the program, where only the lack of source lines gives all of it away.
    first_line = next((depth for depth, frame in enumerate(stack) if frame.own and has_line(frame.place)), 0)
    return tuple(
        frame._replace(own=False) if depth < first_line and ".so" not in frame.place else frame
        for depth, frame in enumerate(stack)
    )


def _frame(text: str) -> Frame:
    """A function, and then a source file with or without a line, or a module in brackets, or both."""
    text, module = text.partition(" (BuildId: ")[0].rstrip(), ""
    before, _, last = f" {text}".rpartition(" (")
    if last.endswith(")") and ("+0x" in last or last.startswith("<")):
        text, module = before.strip(), last[:-1].rpartition("/")[2]
    function, _, source = text.rpartition(" ")
    if module and not has_line(source):
        function, source = text.removesuffix(" <null>"), ""
    place = without_column(source) or module
    return Frame(function, place, not SYSTEM_LIBRARY.match(module))
