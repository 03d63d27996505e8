"""Plays the conversation. Standalone scripts embed this file, so it may use only the standard library."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from fuzzproto.session.locator import FieldLocator
from fuzzproto.session.numbers import Codec


class Echo(NamedTuple):
    """A value from an earlier reply, such as a ticket."""

    name: str
    recorded: bytes
    plus: int = 0
    codec: Codec | None = None


class Computed(NamedTuple):
    """A length or checksum of the parts from `first` to `last`."""

    function: Callable[[bytes], int]
    first: int
    last: int
    codec: Codec
    plus: int = 0


class Send(NamedTuple):
    parts: Sequence[bytes | Echo | Computed]
    cuts: Sequence[int] = ()  # pause at these offsets
    only: int | None = None  # send just so many bytes
    hold: bool = False  # send it in one packet with the next


class Expect(NamedTuple):
    """A reply is whole after so many lines, datagrams or bytes. Each value to take has a name and an offset."""

    lines: int = 0
    datagrams: int = 0
    size: int = 0
    take: Sequence[tuple[str, int, FieldLocator]] = ()


Steps = Sequence[Send | Expect]


def crc(width: int, poly: int, init: int, reflected: bool, xorout: int) -> Callable[[bytes], int]:
    def mirror(value: int, bits: int) -> int:
        return int(f"{value:0{bits}b}"[::-1], 2) if reflected else value

    def compute(data: bytes) -> int:
        value = init
        for byte in data:
            value ^= mirror(byte, 8) << width - 8
            for _ in range(8):
                value = (value << 1 ^ (poly if value >> width - 1 else 0)) & (1 << width) - 1
        return mirror(value, width) ^ xorout

    return compute


def render(parts: Sequence[bytes | Echo | Computed], taken: dict[str, bytes]) -> bytes:
    pieces = [
        part if isinstance(part, bytes) else _echo(part, taken) if isinstance(part, Echo) else part.codec.encode(0)
        for part in parts
    ]
    computed = [(at, part) for at, part in enumerate(parts) if isinstance(part, Computed)]
    computed.sort(key=lambda item: (item[1].function is not len, item[1].last - item[1].first))
    for at, (function, first, last, codec, plus) in computed * 3:  # a length that gains a digit changes others
        pieces[at] = pieces[at] if function is len else codec.encode(0)
        pieces[at] = codec.encode(function(b"".join(pieces[first : last + 1])) + plus)
    return b"".join(pieces)


def _echo(echo: Echo, taken: dict[str, bytes]) -> bytes:
    value = taken.get(echo.name)
    if value is not None and echo.plus and echo.codec and (number := echo.codec.decode(value)):
        return echo.codec.encode(number[0] + echo.plus)
    return echo.recorded if value is None else value


class Peer:
    sock: socket.socket
    address: Any
    datagrams: bool
    timeout: float
    silences: int

    def play(self, steps: Steps) -> None:
        taken: dict[str, bytes] = {}
        held = b""
        with suppress(OSError):  # the target may hang up, or die
            for step in steps:
                if isinstance(step, Expect):
                    packets = self.receive(step)
                    for name, start, place in step.take:
                        live = b"".join(packets[start : start + 1]) if self.datagrams else b"".join(packets)[start:]
                        if (value := place.find(live)) is not None:
                            taken[name] = value
                    continue
                data = render(step.parts, taken)[: step.only]
                cuts = [len(held) + cut for cut in step.cuts if cut < len(data)]
                held += data
                if not step.hold or step is steps[-1]:
                    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
                        time.sleep(0.02 if start else 0)
                        self.send(held[start:end])
                    held = b""

    def send(self, data: bytes) -> None:
        self.sock.settimeout(3)
        if self.datagrams:
            self.sock.sendto(data, self.address)
        else:
            self.sock.sendall(data)

    def receive(self, expect: Expect) -> list[bytes]:
        packets: list[bytes] = []
        lines, datagrams, size, _ = expect
        with suppress(TimeoutError):
            while max(lines, datagrams, size) > 0 and self.silences < 3 and len(packets) < 1000:
                self.sock.settimeout(self.timeout / 10 if packets else self.timeout)
                data, sender = self.sock.recvfrom(1 << 16) if self.datagrams else (self.sock.recv(1 << 16), None)
                if not data and not self.datagrams:
                    break
                if isinstance(sender, tuple) and sender[0] == self.address[0]:
                    self.address = sender  # some servers go on from another port
                packets.append(data)
                lines, datagrams, size = lines - data.count(b"\n"), datagrams - 1, size - len(data)
        self.silences = 0 if packets else self.silences + 1
        return packets
