"""Gets a stack from gdb. It is attached only after the failure, so it cannot hide a race."""

import ctypes
import os
import re
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from fuzzproto.process.gdb import GdbLost, GdbSession, attached
from fuzzproto.process.procfs import INVALID, SYSTEM_LIBRARY, Code, code_of, holder, status_of
from fuzzproto.process.target import Frame, Stack, without_runtime

DEEPEST = 64
_SAMPLES = 8
_SAMPLED_DEPTH = 4 * DEEPEST
_SIGNAL_FRAME = (
    "<signal handler called>"  # GDB/MI gives this as the function of the frame between a handler and the rest
)
# An interpreter's own frames look the same for every bug of the program that it runs.
_INTERPRETER = re.compile(r"(lib)?(python|pypy|ruby|perl|node|php|lua|luajit|jvm|java)([-.\d]|$)|.*\.cpython-")

GdbFrame = dict[str, str]  # a frame as GDB/MI lists it


def suspend(task: int, untraced: bool = False) -> bool:
    """Stops the task's process, and returns whether all its threads stopped in time.

    With `untraced`, it also waits until the supervisor has detached from them, so that gdb can attach.
    """
    deadline = time.monotonic() + 2
    with suppress(OSError):
        os.kill(task, signal.SIGSTOP)
        while time.monotonic() < deadline:
            threads = [int(thread.name) for thread in Path(f"/proc/{task}/task").iterdir()]
            if all(status_of(thread, "State") in ("TZ" if untraced else "TtZ") for thread in threads):
                return True
            time.sleep(0.001)
    return False


def backtrace(task: int, stuck: bool, passed_on: bool = False) -> Stack:
    """Returns the task's stack, or an empty one if gdb is missing or cannot attach.

    A `stuck` task is sampled several times. The result is the frames that all samples share, so its innermost frame
    is the function that loops.

    If a signal handler is on the stack, only one side of it is kept. When the task is stuck, or the handler has
    `passed_on` a fault, that is the code which was interrupted. Otherwise the handler itself failed, and it is kept.
    """
    program = shutil.which("gdb")
    if not program or not suspend(task, untraced=True):
        return ()
    try:
        code = code_of(task)
    except OSError:
        return ()
    process = int(status_of(task, "Tgid") or 0)

    def interrupt() -> None:
        ctypes.CDLL(None).tgkill(process, task, signal.SIGSTOP)

    with attached(program, task) as gdb:
        samples = list(_samples(gdb, _SAMPLES if stuck else 0, interrupt))
    return _stack(samples, code, beneath_handler=stuck or passed_on)


def _samples(gdb: GdbSession, resumes: int, interrupt: Callable[[], None]) -> Iterator[list[GdbFrame]]:
    """Yields the stack as it is now, and again after each resume. If gdb is lost, the samples so far still count."""
    with suppress(GdbLost):
        yield _frames(gdb, range(DEEPEST))
        for _ in range(resumes):
            gdb.run_briefly(interrupt)
            if answer := gdb.ask("-stack-info-depth"):
                # Samples are compared from the outermost frame inwards, so it is that end which must be listed.
                depth = int(answer["depth"])
                yield _frames(gdb, range(depth)[-_SAMPLED_DEPTH:])


def _frames(gdb: GdbSession, levels: range) -> list[GdbFrame]:
    if answer := gdb.ask(f"-stack-list-frames {levels.start} {levels.stop - 1}"):
        return list(answer["stack"])
    # One frame that cannot be read fails the whole list, so collect the frames before it singly.
    frames = []
    for level in levels:
        if not (answer := gdb.ask(f"-stack-list-frames {level} {level}")):
            break
        frames += answer["stack"]
    return frames


def _stack(samples: list[list[GdbFrame]], code: list[Code], beneath_handler: bool) -> Stack:
    stacks = [without_runtime(_one_side_of_handler(sample, code, beneath_handler)) for sample in samples if sample]
    # The first sample is cut off at the outer end, so it is used only when there is no other.
    return _shared(stacks[1:] or stacks) if stacks else ()


def _one_side_of_handler(sample: list[GdbFrame], code: list[Code], beneath_handler: bool) -> list[Frame]:
    frames = []
    for listed in sample:
        if listed.get("func") != _SIGNAL_FRAME:
            frames.append(_frame(listed, code))
        elif beneath_handler:
            frames.clear()
        else:
            break
    return frames


def _frame(listed: GdbFrame, code: list[Code]) -> Frame:
    try:
        address = int(listed["addr"], 16)
    except (KeyError, ValueError):  # gdb could not recover the program counter
        return Frame("", INVALID, False)
    part = holder(code, address)
    if part is None:
        return Frame("", INVALID, False)
    own = bool(part.module) and not (SYSTEM_LIBRARY.match(part.module) or _INTERPRETER.match(part.module))
    function = listed.get("func", "??")
    location = f"{listed['file']}:{listed['line']}" if "line" in listed else part.name(address)
    return Frame("" if function == "??" else function, location, own)


def _shared(stacks: list[Stack]) -> Stack:
    """The outer frames that are in the same function in every stack."""
    levels = zip(*map(reversed, stacks), strict=False)
    alike = takewhile(lambda level: len({frame.function or frame.place for frame in level}) == 1, levels)
    return tuple(level[0] for level in alike)[::-1][:DEEPEST]
