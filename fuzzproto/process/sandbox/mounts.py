"""The system calls that change a process's mounts. Each raises OSError."""

import ctypes
import os
import re
import struct
from pathlib import Path

NEW_MOUNTS, NEW_USER = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE, _DETACH = 0x1000, 0x4000, 0x40000, 2
_MOUNT_SETATTR, _CURRENT_FOLDER, _ALL_BELOW, _READ_ONLY = 442, -100, 0x8000, 1  # the same on every architecture

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int, what: str) -> None:
    if result:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")


def unshare(namespaces: int) -> None:
    _checked(_libc.unshare(namespaces), "unshare")


def enter(namespace: int) -> None:
    _checked(_libc.setns(namespace, NEW_MOUNTS), "setns")


def make_private() -> None:
    """From now on, no mount shows outside this namespace."""
    _checked(_libc.mount(None, b"/", None, _RECURSIVE | _PRIVATE, None), "mount")


def mount(kind: str, target: Path, options: str = "") -> None:
    _checked(_libc.mount(kind.encode(), bytes(target), kind.encode(), 0, options.encode()), f"mounting {kind}")


def bind(source: Path, target: Path, read_only: bool = False) -> None:
    _checked(_libc.mount(bytes(source), bytes(target), None, _BIND | _RECURSIVE, None), "mount")
    if read_only:
        attributes = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
        size = ctypes.c_size_t(len(attributes))
        _checked(
            _libc.syscall(_MOUNT_SETATTR, _CURRENT_FOLDER, bytes(target), _ALL_BELOW, attributes, size), "mount_setattr"
        )


def pivot_root(new: Path, old: Path) -> None:
    _checked(_libc.pivot_root(bytes(new), bytes(old)), "pivot_root")


def detach(target: Path) -> None:
    _checked(_libc.umount2(bytes(target), _DETACH), "umount")


def mount_points() -> set[Path]:
    spelled = (line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    return {
        Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), each))) for each in spelled
    }
