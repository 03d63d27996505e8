"""Counts the edges of a Python program in AFL++'s map. An edge is a step from one line to the next.

For the command `coverage`, it starts coverage.py instead.
The target's own interpreter imports this at its start. That may be any from 3.8 on, without fuzzproto installed.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import zlib
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

TYPE_CHECKING = False  # importing `typing` would slow each restart
if TYPE_CHECKING:
    from types import FrameType

    from _typeshed import TraceFunction

_MAP_SIZE = 1 << 16
_SPREAD = 40503  # odd, and about the golden section of the map, so that nearby edges do not collide
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep  # noqa: PTH120


def _is_counted(path: str) -> bool:
    """Installed packages count, since a server is often one. The standard library would only add noise."""
    is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages" not in path
    return not (is_standard or path.startswith("<frozen "))


def _tracer(counts: memoryview) -> TraceFunction:
    offsets: dict[str, int | None] = {}  # by source file

    def on_call(frame: FrameType, *_: object) -> TraceFunction | None:
        path = frame.f_code.co_filename
        if path not in offsets:
            offsets[path] = zlib.crc32(os.fsencode(path)) if _is_counted(path) else None
        if (offset := offsets[path]) is None:
            return None
        previous = frame.f_lineno or 0

        def on_line(frame: FrameType, _event: str, _value: object) -> TraceFunction:
            nonlocal previous
            line = frame.f_lineno or 0
            edge, previous = (offset + previous * _SPREAD + line) % _MAP_SIZE, line
            counts[edge] = counts[edge] % 255 + 1  # it never wraps to zero
            return on_line

        return on_line

    return on_call


def _start_counting(memory_id: int) -> None:
    attach = ctypes.CDLL(None).shmat
    attach.restype = ctypes.c_ssize_t
    if (address := attach(memory_id, None, 0)) != -1:
        tracer = _tracer(memoryview((ctypes.c_char * _MAP_SIZE).from_address(address)).cast("B"))
        threading.settrace(tracer)
        sys.settrace(tracer)


def _start_coverage(data_file: str) -> None:
    hooks = [getattr(module, "__file__", None) for module in sys.modules.values()]  # what .pth files have loaded
    import coverage

    standard = [_STANDARD_LIBRARY + name for name in os.listdir(_STANDARD_LIBRARY) if "-packages" not in name]  # noqa: PTH208
    own = [os.path.dirname(path) for path in (__file__, os.path.realpath(coverage.__file__))]  # noqa: PTH120
    omitted = [*filter(None, hooks), *standard, *(f"{folder}/*" for folder in (*standard, *own))]
    measuring = coverage.Coverage(data_file, data_suffix=True, auto_data=True, config_file=False, omit=omitted)
    measuring.set_option("run:include", ["*"])  # or else installed packages would be left out
    measuring.set_option("run:sigterm", True)
    measuring.set_option("run:patch", ["_exit"])
    measuring.set_option("run:disable_warnings", ["no-ctracer", "no-data-collected"])
    measuring.start()


def _run_hidden_namesake() -> None:
    """The target may have a sitecustomize of its own."""
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120
    if (spec := PathFinder.find_spec(__name__, others)) and spec.loader:
        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if __name__ == "sitecustomize":
    _run_hidden_namesake()
    if "FUZZPROTO_LINES" in os.environ:
        _start_coverage(os.environ["FUZZPROTO_LINES"])
    elif "__AFL_SHM_ID" in os.environ:
        _start_counting(int(os.environ["__AFL_SHM_ID"]))
