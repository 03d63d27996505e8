"""Files and a command that exist only in the sandbox, and that a target has no reason to open or run."""

import ctypes
import os
import struct
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

MARKER_FILE, MARKER_COMMAND = "fzpfile", "fzpcmd"
COMMAND_FOLDER = "/usr/bin"  # which is on any PATH
# The target may add one of these to the name that it is given.
MARKER_SUFFIXES = (
    "",
    ".txt",
    ".html",
    ".json",
    ".xml",
    ".yaml",
    ".conf",
    ".cfg",
    ".log",
    ".md",
    ".csv",
    ".dat",
    ".png",
)
_IN_OPEN, _IN_MOVED_FROM, _IN_DELETE = 0x20, 0x40, 0x200
_EVENT = struct.Struct("iIII")  # the watch, what has happened, a cookie, and the size of the name that follows
_NONE: frozenset["Marker"] = frozenset()


class Marker(Enum):
    FILE = auto()
    COMMAND = auto()


def place_markers(root: Path) -> None:
    """Any user may use them, since a server may change its user."""
    for suffix in MARKER_SUFFIXES:
        _write(root / (MARKER_FILE + suffix), "a marker of fuzzproto's\n", 0o666)
    with suppress(OSError):  # it then counts as unwatched
        _write(root / COMMAND_FOLDER.lstrip("/") / MARKER_COMMAND, "#!/bin/sh\n", 0o755)


def _write(path: Path, text: str, mode: int) -> None:
    path.write_text(text)
    path.chmod(mode)


class MarkerWatch:
    """The kernel tells of each use, so the target need not be able to write, nor to answer."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._events: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._root = self._command = -1

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._events)

    def follow(self, process: int) -> None:
        """Watches those in the present sandbox of a process."""
        for watch in (self._root, self._command):
            self._libc.inotify_rm_watch(self._events, watch)
        self.take()
        add, root = self._libc.inotify_add_watch, f"/proc/{process}/root"
        self._root = add(self._events, f"{root}/".encode(), _IN_OPEN | _IN_MOVED_FROM | _IN_DELETE)
        self._command = add(self._events, f"{root}{COMMAND_FOLDER}/{MARKER_COMMAND}".encode(), _IN_OPEN)

    @property
    def unwatched(self) -> frozenset[Marker]:
        watches = {Marker.FILE: self._root, Marker.COMMAND: self._command}
        return frozenset(marker for marker, watch in watches.items() if watch < 0)

    def take(self) -> frozenset[Marker]:
        """Those that have been used since the last call."""
        try:
            data = os.read(self._events, 1 << 16)
        except OSError:
            return _NONE
        used, at = set(), 0
        while at < len(data):
            watch, happened, _, size = _EVENT.unpack_from(data, at)
            at += _EVENT.size + size
            if watch == self._command and happened & _IN_OPEN:
                used.add(Marker.COMMAND)
            elif watch == self._root and data[at - size : at].startswith(MARKER_FILE.encode()):
                used.add(Marker.FILE)
        return frozenset(used)
