"""Plays the conversation. Standalone scripts embed this file, so it may use only the standard library."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from fuzzproto.session.derived import Computed, Encoded, Span, compute_fields, inside_out
from fuzzproto.session.locator import FieldLocator
from fuzzproto.session.numbers import Codec
from fuzzproto.session.stdlib_encodings import Encoding


class Echoed(NamedTuple):
    """A value taken from an earlier reply, such as a ticket. If that reply lacks it, `recorded` is sent."""

    name: str
    recorded: bytes
    plus: int = 0
    codec: Codec | None = None


class Repaired(NamedTuple):
    """A length, checksum or padding, which is computed afresh. The rule's `first` and `last` count the parts from 0."""

    recorded: bytes
    rule: Span
    codec: Codec
    checksum: Callable[[bytes], int] | None = None


class Encode(NamedTuple):
    """A group that is sent in an encoding. Its plain form stands in the parts behind those that are sent."""

    plain: Encoded
    encoding: Encoding
    recorded: bytes = b""  # if the encoder would write other bytes for the same content

    def encode(self, plain: bytes) -> bytes:
        is_unchanged = self.recorded and self.encoding.decode(self.recorded) == plain
        return self.recorded if is_unchanged else self.encoding.encode(plain)


Part = bytes | Echoed | Repaired | Encode | Callable[["ScriptPeer"], bytes]


class Send(NamedTuple):
    parts: Sequence[Part]
    cuts: Sequence[int] = ()  # pause at these offsets
    only: int | None = None  # send just so many bytes
    hold: bool = False  # send it in one packet with the next
    mutated: bool = False


class Expect(NamedTuple):
    """Waits for a reply, which is complete after this many lines, datagrams or bytes.

    `take` lists the values to keep for echoes: a name, the byte or datagram where its message starts, and a locator.
    """

    lines: int = 0
    datagrams: int = 0
    size: int = 0
    take: Sequence[tuple[str, int, FieldLocator]] = ()


Steps = Sequence[Send | Expect | Callable[["ScriptPeer"], None]]


def assemble(parts: Sequence[Part], peer: "ScriptPeer") -> bytes:
    pieces, fields, taken = [], [], peer.taken
    for at, part in enumerate(parts):
        if isinstance(part, Echoed) and part.name in taken:
            pieces.append(part.codec.shifted(taken[part.name], part.plus) if part.codec else taken[part.name])
        elif isinstance(part, Echoed | Repaired | Encode):
            pieces.append(part.recorded)
        else:
            pieces.append(part if isinstance(part, bytes) else part(peer))
        if isinstance(part, Repaired):
            fields.append(Computed(at, part.rule.first, part.rule.last + 1, part.rule, part.codec, part.checksum))
        elif isinstance(part, Encode):
            fields.append(Computed(at, part.plain.first, part.plain.last + 1, part.plain, encode=part.encode))
    if fields:  # other scripts leave this code out
        compute_fields(pieces, inside_out(fields), elements={}, copies={})
    sent = min((part.plain.first for part in parts if isinstance(part, Encode)), default=None)
    return b"".join(pieces[:sent])


class ScriptPeer:
    """One conversation with the program under test."""

    sock: Any  # a socket, or what stands in for one
    address: Any
    datagrams: bool
    own_address = ""  # where the system's routes do not say
    silences = 0  # how many replies in a row did not come
    is_closed = False  # by the other side
    got_there = False  # the first mutated message was sent, or the last if none is mutated
    send_error = ""  # why not, if the system has refused to send it

    def __init__(self, timeout: float) -> None:
        self.timeout, self._held = timeout, b""
        self.taken: dict[str, bytes] = {}
        self.replies: list[bytes] = []
        # The rest is for a conversation with several channels. The attributes above describe the present one.
        self.channel, self.goes_on = 0, False  # whether the conversation goes on when a channel fails
        self.channels: dict[int, tuple[socket.socket, Any, bool, bool]] = {}
        self.listeners: dict[int, socket.socket] = {}
        self.ports: dict[int, int] = {}
        self.sockets: list[socket.socket] = []

    def connect(self) -> None:
        """Opens a connection to the server's own port."""
        raise ConnectionRefusedError

    def start_tls(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        for sock in (self.sock, *self.sockets, *(sock for sock, *_ in self.channels.values())):
            sock.close()

    def play(self, steps: Steps) -> None:
        sends = [at for at, step in enumerate(steps) if isinstance(step, Send)]
        mutated = [at for at, step in enumerate(steps) if isinstance(step, Send) and step.mutated]
        goal = min(mutated, default=max(sends, default=None))
        self.got_there = goal is None
        for at, step in enumerate(steps):
            if at == goal:
                self.got_there = not self.is_closed
            try:
                if isinstance(step, Expect):
                    self._await(step)
                elif isinstance(step, Send):
                    self._deliver(step, is_last=at == len(steps) - 1)
                else:
                    step(self)
            except OSError as error:  # the target may hang up, or die
                if at == goal and self.datagrams:  # a stream may have carried enough before its error
                    self.got_there, self.send_error = False, error.strerror or str(error)
                self.is_closed = True
                if not self.goes_on:
                    break

    def _await(self, step: Expect) -> None:
        packets = self.receive(step)
        self.replies.append(b"".join(packets))
        for name, start, locator in step.take:
            live = b"".join(packets[start : start + 1]) if self.datagrams else b"".join(packets)[start:]
            if (value := locator.find(live)) is not None:
                self.taken[name] = value

    def _deliver(self, step: Send, is_last: bool) -> None:
        data = assemble(step.parts, self)[: step.only]
        cuts = [len(self._held) + cut for cut in step.cuts if cut < len(data)]
        self._held += data
        if not step.hold or is_last:
            whole, self._held = self._held, b""
            for start, end in zip([0, *cuts], [*cuts, None], strict=True):
                time.sleep(0.02 if start else 0)
                self.send(whole[start:end])

    def send(self, data: bytes) -> None:
        self.sock.settimeout(3)
        if self.datagrams:
            self.sock.sendto(data, self.address)
        else:
            self.sock.sendall(data)

    def receive(self, expect: Expect) -> list[bytes]:
        packets: list[bytes] = []
        lines, datagrams, size = expect.lines, expect.datagrams, expect.size
        with suppress(TimeoutError):
            while max(lines, datagrams, size) > 0 and self.silences < 3 and len(packets) < 1000:
                self.sock.settimeout(self.timeout / 10 if packets else self.timeout)
                data, sender = self.sock.recvfrom(1 << 16) if self.datagrams else (self.sock.recv(1 << 16), None)
                if not data and not self.datagrams:
                    self.is_closed = True
                    break
                if isinstance(sender, tuple) and sender[0] == self.address[0]:
                    self.address = sender  # some servers go on from another port
                packets.append(data)
                lines, datagrams, size = lines - data.count(b"\n"), datagrams - 1, size - len(data)
        self.silences = 0 if packets else self.silences + 1
        return packets
