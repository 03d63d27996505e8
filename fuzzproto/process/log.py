"""Follows a log as `tail -F` does: a file that may be rotated, a named pipe, or a serial console."""

import os
import stat
from contextlib import suppress

from fuzzproto.errors import JobError

_MOST_AT_ONCE = 1 << 22


class Log:
    def __init__(self, path: str) -> None:
        self._path = path
        self._file: int | None = None

    def __enter__(self) -> "Log":
        try:
            self._open()
            if self._file is not None and stat.S_ISREG(os.fstat(self._file).st_mode):
                os.lseek(self._file, 0, os.SEEK_END)
        except FileNotFoundError:
            pass  # the target may be about to create it
        except OSError as error:
            raise JobError(f"cannot follow {self._path}: {error.strerror}; check --log") from None
        return self

    def __exit__(self, *_: object) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    @property
    def exists(self) -> bool:
        return self._file is not None

    def read(self) -> bytes:
        data = self._read()
        with suppress(OSError):  # a console on USB vanishes while its device reboots
            if not data and self._was_replaced():
                self._open()
                data = self._read()
        return data

    def _read(self) -> bytes:
        try:
            return b"" if self._file is None else os.read(self._file, _MOST_AT_ONCE)
        except OSError:
            return b""

    def _was_replaced(self) -> bool:
        named = os.stat(self._path)  # noqa: PTH116
        if self._file is None or not os.path.samestat(named, os.fstat(self._file)):
            return True
        return stat.S_ISREG(named.st_mode) and named.st_size < os.lseek(self._file, 0, os.SEEK_CUR)

    def _open(self) -> None:
        self.__exit__()
        self._file = os.open(self._path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOCTTY", 0))
        if os.isatty(self._file):
            import termios
            import tty

            tty.setraw(self._file, termios.TCSANOW)  # or the device's output would be echoed back, as commands
