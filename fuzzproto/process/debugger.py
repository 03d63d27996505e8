"""Gets a stack from gdb. It is attached only after the failure, so it cannot hide a race."""

import ctypes
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from fuzzproto.process.locations import INVALID, SYSTEM_LIBRARY, Code, code_of, holder, status_of
from fuzzproto.process.target import Frame, Stack

DEEPEST = 64
_SAMPLES = 8
_SAMPLE_EVERY = 0.01
_MOST_SECONDS = 30
_SETTINGS = (
    "set debuginfod enabled off",  # it would download symbols
    "set auto-load off",
    "set width 0",
    "set print frame-arguments none",
    "set print frame-info location-and-address",
    "set print thread-events off",
    "handle SIGSTOP stop nopass",
)
_FRAME = re.compile(
    r"^#(?P<depth>\d+) +(?:<signal handler called>|"
    r"0x(?P<address>\w+) in (?P<function>.+) \([^()]*\)(?: at (?P<file>.+:\d+)| from .+)?)$",
    re.MULTILINE,
)
# An interpreter's own frames look the same for every bug of the program that it runs.
_INTERPRETER = re.compile(r"(lib)?(python|pypy|ruby|perl|node|php|lua|luajit|jvm|java)([-.\d]|$)|.*\.cpython-")


def suspend(task: int, untraced: bool = False) -> bool:
    """Stops the task's process, and waits for that, and perhaps for the supervisor to let go of every thread."""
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
    """For a task that is stuck, the frames that several samples share, which end at the function that loops.

    A fault that a handler has `passed_on` lies beneath that handler. Otherwise what a handler interrupted is chance.
    """
    gdb = shutil.which("gdb")
    if not gdb or not suspend(task, untraced=True):
        return ()
    commands = [f"bt {DEEPEST}", *("continue", f"bt -{4 * DEEPEST}") * (_SAMPLES * stuck)]
    words = [gdb, "-nx", "-batch", *_each("-iex", _SETTINGS), "-p", str(task), *_each("-ex", commands)]
    try:
        code = code_of(task)
    except OSError:
        return ()
    samples = _samples(_output(words, task if stuck else None), code, beneath_handler=stuck or passed_on)
    return _shared(samples[1:] or samples) if samples else ()


def _each(flag: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _output(words: list[str], sampled: int | None) -> str:
    deadline = time.monotonic() + _MOST_SECONDS
    process = int(status_of(sampled, "Tgid") or 0) if sampled else 0
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as gdb:
        while True:
            try:
                return gdb.communicate(timeout=_SAMPLE_EVERY)[0].decode(errors="replace")
            except subprocess.TimeoutExpired:
                if time.monotonic() > deadline:
                    gdb.kill()
                elif process:
                    ctypes.CDLL(None).tgkill(process, sampled, signal.SIGSTOP)


def _samples(output: str, code: list[Code], beneath_handler: bool) -> list[list[Frame]]:
    samples: list[list[Frame]] = []
    depth = 0
    for line in _FRAME.finditer(output):
        if not samples or int(line["depth"]) != depth + 1:
            samples.append([])
        depth = int(line["depth"])
        if line["address"]:
            samples[-1].append(_frame(line, code))
        elif beneath_handler:
            samples[-1].clear()
        else:
            break
    return samples


def _frame(line: re.Match[str], code: list[Code]) -> Frame:
    address = int(line["address"], 16)
    part = holder(code, address)
    if part is None:
        return Frame("", INVALID, False)
    own = bool(part.module) and not (SYSTEM_LIBRARY.match(part.module) or _INTERPRETER.match(part.module))
    return Frame("" if line["function"] == "??" else line["function"], line["file"] or part.name(address), own)


def _shared(samples: list[list[Frame]]) -> Stack:
    levels = zip(*map(reversed, samples), strict=False)
    alike = takewhile(lambda level: len({frame.function or frame.place for frame in level}) == 1, levels)
    return tuple(level[0] for level in alike)[::-1][:DEEPEST]
