"""A serial port or a pseudo-terminal. Standalone scripts embed this file, so it imports nothing of fuzzproto's."""

import errno
import os
import re
import select
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

with suppress(ImportError):  # on Windows, where a serial target is refused
    import fcntl
    import termios
    import tty

PTY_GAP = 0.002
_ADAPTER_GAP = 0.02  # a USB adapter holds bytes back for up to 16 ms
_GAP_IN_BYTES = 4
_LONGEST_DRAIN = 1.0  # seconds, for a target that never stops talking or reads very slowly
_READER_PAUSE = 0.05  # after which a target is taken to have stopped reading
_LINE_PARAMETERS = {
    "baud": ("[1-9][0-9]{0,7}", "a whole number"),
    "bytesize": ("[5-8]", "5, 6, 7 or 8"),
    "parity": ("[NEOMS]|NONE|EVEN|ODD|MARK|SPACE", "N, E, O, M or S"),
    "stopbits": (r"1|1\.5|2", "1, 1.5 or 2"),
    "format": (r"[5-8][NEOMS](1|1\.5|2)", "a form such as 8N1 or 7E2"),
}


class LineSettings(NamedTuple):
    baud: int = 9600
    bytesize: int = 8
    parity: str = "N"
    stopbits: float = 1

    @classmethod
    def parse(cls, query: str) -> "LineSettings":
        """From what follows the ? of a URL. Raises ValueError, with what that needs."""
        line = cls()
        for name, value in parse_qsl(query, keep_blank_values=True):
            if name not in _LINE_PARAMETERS:
                raise ValueError(f"one of {', '.join(_LINE_PARAMETERS)} in the place of '{name}'")
            pattern, wanted = _LINE_PARAMETERS[name]
            if not re.fullmatch(pattern, text := value.upper()):
                raise ValueError(f"{wanted} for {name}")
            line = line._replace(
                baud=int(text) if name == "baud" else line.baud,
                bytesize=int(text[0]) if name in ("bytesize", "format") else line.bytesize,
                parity={"parity": text[:1], "format": text[1:2]}.get(name, line.parity),
                stopbits=float({"stopbits": text, "format": text[2:]}.get(name, line.stopbits)),
            )
        return line

    def __str__(self) -> str:
        form = f"{self.bytesize}{self.parity}{self.stopbits:g}"
        return f"baud={self.baud}" + ("" if form == "8N1" else f"&format={form}")

    @property
    def byte_time(self) -> float:
        return (1 + self.bytesize + (self.parity != "N") + self.stopbits) / self.baud

    @property
    def gap(self) -> float:
        return max(_ADAPTER_GAP, _GAP_IN_BYTES * self.byte_time)


class SerialLine:
    """Our end of the line. It does not block, except in `drain`."""

    def __init__(self, descriptor: int, byte_time: float, gap: float) -> None:
        """A silence of `gap` seconds shows that the other end has finished."""
        os.set_blocking(descriptor, False)
        self._file, self._byte_time, self.gap = os.fdopen(descriptor, "r+b", 0), byte_time, gap
        self.busy_until = 0.0  # when the last byte will have left, or has come, by the monotonic clock

    def fileno(self) -> int:
        return self._file.fileno()

    def write(self, data: bytes | memoryview) -> int:
        written = os.write(self.fileno(), data)
        self.busy_until = max(self.busy_until, time.monotonic()) + written * self._byte_time
        return written

    def read(self) -> bytes:
        data = os.read(self.fileno(), 1 << 16)
        self.busy_until = max(self.busy_until, time.monotonic())
        return data

    def drain(self) -> None:
        """Drops all that comes until the line is quiet, since that belongs to an earlier conversation."""
        deadline = max(self.busy_until, time.monotonic()) + _LONGEST_DRAIN
        while (now := time.monotonic()) < deadline:
            if not select.select([self], [], [], max(0.0, self.busy_until + self.gap - now))[0]:
                return
            with suppress(BlockingIOError):
                if not self.read():
                    raise OSError(errno.ENODEV, "the device is gone")

    def unread(self) -> int:
        """How many of our bytes wait for the other end to read them, as far as that can be seen."""
        return 0

    def reset(self) -> None:
        """For when the program at the other end is gone."""
        with suppress(termios.error):
            termios.tcflush(self, termios.TCIOFLUSH)

    def close(self) -> None:
        self._file.close()


class PseudoTerminal(SerialLine):
    """We keep the far end open too, so that the line stays up while no program has it."""

    def __init__(self) -> None:
        ours, theirs = os.openpty()
        super().__init__(ours, 0.0, PTY_GAP)
        self._far_end, self.path = os.fdopen(theirs, "r+b", 0), os.ttyname(theirs)
        tty.setraw(theirs)

    def write(self, data: bytes | memoryview) -> int:
        written = super().write(data)
        self._deliver()
        return written

    def drain(self) -> None:
        """A program that is still reading gets a moment. Then its backlog is dropped, or the next case would wait."""
        deadline, before = time.monotonic() + _LONGEST_DRAIN, -1
        while (unread := self.unread()) not in (0, before) and time.monotonic() < deadline:
            before, pause_end = unread, time.monotonic() + _READER_PAUSE
            while self.unread() == before and time.monotonic() < pause_end:
                self.busy_until = time.monotonic()
                super().drain()
        termios.tcflush(self._far_end, termios.TCIFLUSH)
        super().drain()

    def unread(self) -> int:
        return int.from_bytes(fcntl.ioctl(self._far_end, termios.FIONREAD, bytes(4)), sys.byteorder)

    def reset(self) -> None:
        termios.tcflush(self._far_end, termios.TCIOFLUSH)
        fcntl.ioctl(self._far_end, termios.TIOCNXCL)  # its claim to the line would outlast it
        super().reset()

    def is_open_in(self, process: int) -> bool:
        """Whether that process or a descendant has opened it."""
        return any(self.path in _files_of(each) for each in _family_of(process))

    def close(self) -> None:
        self._far_end.close()
        super().close()

    def _deliver(self) -> None:
        """The kernel passes bytes on in the background, while the program passes for idle. A poll waits for that."""
        select.select([self._far_end], [], [], 0)


def open_port(path: str, settings: LineSettings) -> SerialLine:
    """Raises OSError, whose `strerror` has the cause and the remedy."""
    import serial

    try:
        # With an inter-byte timeout, an empty read means that the device is gone, and never that it is silent.
        with serial.Serial(path, *settings, inter_byte_timeout=0, exclusive=True) as port:
            return SerialLine(os.dup(port.fileno()), settings.byte_time, settings.gap)
    except (OSError, ValueError, termios.error) as error:
        number = getattr(error, "errno", None)
        if number in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
            problem = "there is no such device; plug it in, or check the path"
        elif number in (errno.EACCES, errno.EPERM):
            problem = "permission denied; join the group that owns it, which is usually dialout"
        elif number in (errno.EBUSY, errno.EAGAIN):
            problem = "it is busy; stop the program that has it open"
        elif isinstance(error, OSError):
            problem = "it is not a serial port; check the path"
        else:
            problem = f"it does not take {settings}; check those"
        raise OSError(number, problem) from None


def _family_of(process: int) -> Iterator[int]:
    yield process
    with suppress(OSError):
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from _family_of(int(child))


def _files_of(process: int) -> Iterator[str]:
    with suppress(OSError):
        for descriptor in Path(f"/proc/{process}/fd").iterdir():
            with suppress(OSError):
                yield str(descriptor.readlink())
