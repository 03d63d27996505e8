"""Builds the preloaded library that logs the target's calls and makes them fail, and controls it."""

import hashlib
import os
import platform
import shlex
import struct
import subprocess
from enum import IntEnum
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from fuzzproto.errors import JobError
from fuzzproto.process.probes.shared_memory import SharedMemory
from fuzzproto.session.case import Fallible, Fault

_IS_LOADED, _IS_LOGGING, _LOGGED, _FAILING, _COUNTDOWN = range(5)
_HEADER, _LOG_ENTRIES = 24, 4096
_ENTRY = struct.Struct("QQII232s")


class Callee(IntEnum):
    """The first three are those of `Fallible`."""

    ALLOCATION = 0
    OPEN = 1
    WRITE = 2
    STRCPY = 3
    SPRINTF = 4
    MEMCPY = 5
    FORMAT = 6
    COMPARISON = 7  # that has failed


class Call(NamedTuple):
    callee: Callee
    caller: int
    size: int
    data: bytes  # the start of what is copied, or of the format; or two operands, of which the first has `size`

    @property
    def place(self) -> int:
        """The bits of the caller's address that are the same after a restart."""
        return self.caller & 0xFFF


class CallWatch:
    def __init__(self) -> None:
        self._memory = SharedMemory(_HEADER + _LOG_ENTRIES * _ENTRY.size)
        self._header = self._memory.view[:_HEADER].cast("I")
        preloaded = " ".join(filter(None, (str(_library()), os.environ.get("LD_PRELOAD"))))
        self.variables = {"LD_PRELOAD": preloaded, "FUZZPROTO_CALLS": str(self._memory.id)}

    @property
    def is_loaded(self) -> bool:
        return bool(self._header[_IS_LOADED])

    def begin(self, fault: Fault | None, log: bool) -> None:
        header = self._header
        header[_LOGGED], header[_IS_LOGGING] = 0, log
        if fault:
            header[_FAILING], header[_COUNTDOWN] = list(Fallible).index(fault.call), fault.ordinal

    def end(self) -> list[Call]:
        header = self._header
        header[_IS_LOGGING] = header[_COUNTDOWN] = 0
        log = self._memory.view[_HEADER : _HEADER + min(_LOG_ENTRIES, header[_LOGGED]) * _ENTRY.size]
        return [
            Call(Callee(callee), caller, size, data[:kept])
            for caller, size, callee, kept, data in _ENTRY.iter_unpack(log)
            if callee < len(Callee)  # the target may have written all over its memory
        ]


def _library() -> Path:
    source = (files("fuzzproto.process.probes") / "calls.c").read_bytes()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fuzzproto")
    library = folder / f"libfuzzproto-{platform.machine()}-{hashlib.sha256(source).hexdigest()[:12]}.so"
    if library.exists():
        return library
    partial_file, compiler = library.with_suffix(f".{os.getpid()}"), shlex.split(os.environ.get("FUZZPROTO_CC", "cc"))
    flags = ["-shared", "-fPIC", "-O2", "-fno-builtin", "-fno-delete-null-pointer-checks", "-w", "-xc", "-", "-ldl"]
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        subprocess.run([*compiler, *flags, "-o", partial_file], input=source, capture_output=True, check=True)
        return partial_file.replace(library)
    except (OSError, subprocess.CalledProcessError) as error:
        problem = error.stderr.decode(errors="replace")[-500:] if hasattr(error, "stderr") else error
        raise JobError(
            f"cannot build the helper that watches the target's calls, in {folder}: {problem}. "
            "It needs a C compiler as 'cc', or named in FUZZPROTO_CC"
        ) from None
