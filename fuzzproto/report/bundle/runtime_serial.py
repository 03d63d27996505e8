"""A serial line for either role, behind the calls of a stream socket. Standalone scripts for serial:// embed this."""

import select
import socket
import time
from contextlib import suppress

from fuzzproto.report.bundle.runtime_command import WatchedCommand
from fuzzproto.report.bundle.runtime_verdict import CannotTry
from fuzzproto.transport.serial_line import LineSettings, PseudoTerminal, SerialLine, open_port

OPENING_SECONDS = 30


class SerialSocket:
    """It is its own listener. The line stays open from one conversation to the next."""

    family, type = socket.AF_UNSPEC, socket.SOCK_STREAM

    def __init__(self, url: str) -> None:
        """Raises OSError or ValueError."""
        self.path, _, query = url.removeprefix("serial://").partition("?")
        self._timeout: float | None = None
        self._received = b""
        self.line: SerialLine
        if self.path == "{pty}":
            self.line = PseudoTerminal()
            self.path = self.line.path
            return
        try:
            self.line = open_port(self.path, LineSettings.parse(query))
        except ImportError:
            raise ValueError("a serial port needs pyserial: pip install pyserial") from None

    def await_opening(self, target: WatchedCommand) -> None:
        line, deadline = self.line, time.monotonic() + OPENING_SECONDS
        while isinstance(line, PseudoTerminal) and not any(map(line.is_open_in, [target.process.pid, *target.tasks])):
            if target.code is not None or time.monotonic() > deadline:
                raise CannotTry(f"{target.output()}The command did not open {self.path}.")
            time.sleep(0.005)
        for _ in range(3):  # it may still drop its input as it sets the line up
            time.sleep(0.02)
            target.becomes_idle(OPENING_SECONDS)

    def accept(self) -> tuple["SerialSocket", None]:
        self._received = self.recv(0)
        return self, None

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def sendall(self, data: bytes) -> None:
        while data:
            if self._wait(is_writing=True):
                self._received += self.line.read()
            with suppress(BlockingIOError):
                data = data[self.line.write(data) :]

    def recv(self, size: int) -> bytes:
        data, self._received = self._received, b""
        return data or (self.line.read() if self._wait(is_writing=False) else b"")

    def close(self) -> None:
        self._received = b""

    def _wait(self, is_writing: bool) -> bool:
        """Returns whether there is input. The timeout begins once the queued bytes have left."""
        queued = max(0.0, self.line.busy_until - time.monotonic())
        timeout = None if self._timeout is None else queued + max(self._timeout, self.line.gap)
        readable, writable, _ = select.select([self.line], [self.line] if is_writing else [], [], timeout)
        if not (readable or writable):
            raise TimeoutError
        return bool(readable)
