"""serial:///dev/ttyUSB0?baud=9600, and serial://{pty} for a pseudo-terminal that fuzzproto makes."""

import os
import select
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from fuzzproto.config.settings import PORT_PLACEHOLDER, PTY_PLACEHOLDER, Settings
from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model
from fuzzproto.transport.base import Connector, Listener, PacedStream, PeerAddress, Stream, Transport
from fuzzproto.transport.serial_line import LineSettings, PseudoTerminal, SerialLine, open_port

_LONGEST_MESSAGE = 2.0  # seconds on the line
_LEAST_ROOM, _MOST_ROOM = 300, 8200  # bytes; just enough to overflow the usual sizes of a buffer


class _SerialStream(PacedStream):
    """One conversation on the line, which stays open afterwards."""

    def __init__(self, line: SerialLine) -> None:
        self._line, self.gap = line, line.gap
        self._descriptor = os.dup(line.fileno())  # the pump needs another than the listener's
        self.is_closed = False

    @property
    def sent_by(self) -> float:
        return self._line.busy_until

    def fileno(self) -> int:
        return self._descriptor

    def send(self, data: bytes | memoryview) -> int:
        return self._line.write(data)

    def receive(self) -> bytes:
        return self._line.read()

    def close(self, peer_has_closed: bool) -> None:
        if not self.is_closed:
            os.close(self._descriptor)
        self.is_closed = True

    def discard(self) -> None:
        self._line.reset()
        super().discard()


class _SerialListener(Listener):
    """A conversation begins with the first bytes after the last one has ended."""

    def __init__(self, line: SerialLine, transport: Transport) -> None:
        self._line, self._transport = line, transport
        self._stream: _SerialStream | None = None

    def fileno(self) -> int:
        return self._line.fileno()

    def arrivals(self) -> Iterator[tuple[Stream, PeerAddress]]:
        if (not self._stream or self._stream.is_closed) and select.select([self._line], [], [], 0)[0]:
            if not os.isatty(self.fileno()):
                raise JobError(f"{self._transport} is gone; plug it in again")
            self._stream = _SerialStream(self._line)
            yield self._stream, None

    def forget_clients(self) -> None:
        self._line.reset()

    def close(self) -> None:
        self._line.close()


@dataclass(frozen=True)
class SerialPort(Transport):
    path: str
    line: LineSettings = LineSettings()  # noqa: RUF009
    pty: PseudoTerminal | None = field(default=None, repr=False)  # for one run of the target

    scheme = "serial"
    example = "serial:///dev/ttyUSB0?baud=9600"
    has_connections = False
    is_exclusive = True

    @classmethod
    def parse(cls, rest: str) -> Self:
        path, _, query = rest.removeprefix("//").partition("?")
        if not rest.startswith("//") or not path:
            raise ValueError(f"the device's path, or {PTY_PLACEHOLDER}, after serial://")
        return cls(path, LineSettings.parse(query))

    def __str__(self) -> str:
        return f"serial://{self.terminal or self.path}" + ("" if self._is_pty else f"?{self.line}")

    def checked(self, settings: Settings, listening: bool = False) -> Self:
        if not hasattr(os, "openpty"):
            raise JobError(f"{self} needs Linux or macOS; reach the line through a bridge to TCP instead")
        if self._is_pty and (settings.command or not listening) and not settings.command_has(PTY_PLACEHOLDER):
            raise JobError(f"{self} is for a program that fuzzproto starts; put {PTY_PLACEHOLDER} in its command")
        if settings.command_has(PORT_PLACEHOLDER):
            raise JobError(f"{self} has no port; take {PORT_PLACEHOLDER} out of the command")
        settings.refuse(("source", "interface"), f"needs a target on the network, and {self} is not")
        return super().checked(settings, listening)

    @property
    def is_shared_by_copies(self) -> bool:
        return not self._is_pty

    @property
    def byte_time(self) -> float:
        return 0.0 if self._is_pty else self.line.byte_time

    @property
    def largest_message(self) -> int:
        if self._is_pty:
            return _MOST_ROOM
        return max(_LEAST_ROOM, min(_MOST_ROOM, round(_LONGEST_MESSAGE / self.byte_time)))

    @property
    def terminal(self) -> str | None:
        return (self.pty.path if self.pty else self.path) if self._is_pty else None

    def has_unread_input(self) -> bool:
        return bool(self.pty and self.pty.unread())

    def for_launch(self, last: Transport | None) -> Self:
        if isinstance(last, SerialPort) and last.pty:
            last.pty.close()
        try:
            return replace(self, pty=PseudoTerminal()) if self._is_pty else self
        except OSError as error:
            raise JobError(f"cannot make a pseudo-terminal: {error.strerror}; check that /dev/pts is mounted") from None

    def is_ready(self, process: int) -> bool:
        return not self.pty or self.pty.is_open_in(process)

    def connector(self, settings: Settings) -> Connector:
        line = self._opened()

        def connect() -> Stream:
            nonlocal line
            try:
                line.drain()
            except (OSError, ValueError):  # a USB device leaves when it crashes, and comes back when it has restarted
                line = self._reopened(line)
            return _SerialStream(line)

        return connect

    def listener(self, settings: Settings, model: Model | None) -> Listener:
        return _SerialListener(self._opened(), self)

    @property
    def _is_pty(self) -> bool:
        return self.path == PTY_PLACEHOLDER

    def _opened(self) -> SerialLine:
        try:
            return self.pty or open_port(self.path, self.line)
        except OSError as error:
            raise JobError(f"cannot open {self.path}: {error.strerror}") from None

    def _reopened(self, lost: SerialLine) -> SerialLine:
        lost.close()
        try:
            return open_port(self.path, self.line)
        except OSError as error:
            raise ConnectionRefusedError(None, error.strerror) from None
