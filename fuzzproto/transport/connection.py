"""A stream with its layer and a queue of what is to be sent. Subclasses say what to do with what arrives."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

from fuzzproto.replay.player import Outcome
from fuzzproto.transport.base import DatagramLayer, Interest, Layer, Stream

_UNREACHABLE = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENOENT, errno.EHOSTDOWN)
_NOT_YET = (errno.EAGAIN, errno.EWOULDBLOCK, errno.ENOTCONN, errno.ENOBUFS)


def failure_outcome(error: OSError) -> Outcome:
    if error.errno in _UNREACHABLE or isinstance(error, ConnectionRefusedError):
        return Outcome.REFUSED
    return Outcome.UNANSWERED if error.errno in (errno.ETIMEDOUT, errno.EAGAIN, None) else Outcome.RESET


class Connection(ABC):
    """It never blocks. The pump calls `poll` whenever there may be something to do."""

    has_channels = False  # its stream stands for several sockets, which come and go

    def __init__(self, stream: Stream) -> None:
        self.stream, self.layer = stream, stream.layer
        self.outbox: list[bytes | memoryview] = []
        self.is_open = False  # the layer's handshake is done
        self.is_reading = True
        self.finished = False  # it has nothing more to do, and only waits to be closed
        self._fetched: bytes | OSError | None = None
        self._ended_by_peer: Outcome | None = None

    @abstractmethod
    def on_open(self, now: float) -> None: ...

    @abstractmethod
    def on_data(self, data: bytes, now: float) -> None: ...

    @abstractmethod
    def on_flushed(self, has_sent: bool, now: float) -> None:
        """Comes after each attempt to send. What could not be sent is still in the outbox."""

    @abstractmethod
    def on_end(self, how: Outcome) -> None:
        """The peer has closed the connection, or it has failed."""

    @property
    def layer_problem(self) -> str:
        if not self.layer:
            return ""
        if self.layer.error or self.layer.established:
            return self.layer.error
        if not self.stream.datagrams:
            return "the TLS handshake did not finish"
        return "" if self._ended_by_peer is Outcome.REFUSED else "the DTLS handshake did not finish"

    def start(self, now: float) -> None:
        if self.layer:
            self.start_layer(self.layer, now)
        else:
            self.is_open = True
            self.on_open(now)

    def start_layer(self, layer: Layer, now: float, received: bytes = b"") -> None:
        """From now on all bytes go through the layer, beginning with those `received`."""
        self.layer, self.is_open = layer, False
        self._decode(layer, received, now)

    def queue(self, packets: Iterable[bytes]) -> None:
        for packet in packets:
            self.outbox += self.layer.encode(packet) if self.layer else (packet,)

    def interests(self) -> Iterable[Interest]:
        """The descriptors to wait for, if it `has_channels`."""
        return ()

    def fetch(self) -> bool:
        """Only reads. Returns whether `poll` has anything to do."""
        if self.finished or not self.is_reading:
            return bool(self.outbox)
        try:
            self._fetched = self.stream.receive()
        except BlockingIOError:
            return bool(self.outbox)
        except OSError as error:
            self._fetched = error
        return True

    def poll(self, now: float) -> bool:
        """Does what can be done without waiting. Returns whether there was anything."""
        if self.finished:
            return False
        has_sent = bool(self.outbox) and self.flush(now)
        if self.finished:
            return True
        if self._fetched is None:
            self.fetch()
        data, self._fetched = self._fetched, None
        if data is None:
            return has_sent
        if isinstance(data, OSError):
            self._end(failure_outcome(data))
        elif not data and not self.stream.datagrams:
            self._end(self._ended_by_peer or Outcome.CLOSED)
        elif self.layer:
            self._decode(self.layer, data, now)
        else:
            self.on_data(data, now)
        return True

    def flush(self, now: float) -> bool:
        """Returns whether anything was sent, or the connection has failed."""
        outbox, sent = self.outbox, 0
        while outbox:
            try:
                sent = self.stream.send(outbox[0])
            except OSError as error:
                if error.errno in _NOT_YET:
                    break
                if error.errno == errno.EMSGSIZE:
                    del outbox[0]
                    continue
                outbox.clear()
                if self.stream.datagrams or error.errno in _UNREACHABLE:
                    self._end(failure_outcome(error))
                    return True
                self._ended_by_peer = failure_outcome(error)  # a last reply may still be there to read
                break
            if sent < len(outbox[0]):
                outbox[0] = memoryview(outbox[0])[sent:]
                break
            del outbox[0]
        self.on_flushed(sent > 0, now)
        return sent > 0

    def retransmit(self) -> float | None:
        """For a handshake over datagrams. Repeats a flight that seems lost, and returns when to ask again."""
        layer = cast(DatagramLayer, self.layer)
        if layer.timer() == 0:
            with suppress(OSError):
                for packet in layer.retransmit():
                    self.stream.send(packet)
            if layer.ended:
                self._end(Outcome.UNANSWERED)
        return layer.timer()

    def close(self) -> None:
        self.finished = True
        if self.layer:
            with suppress(OSError):
                for packet in self.layer.close():
                    self.stream.send(packet)
        self.stream.close(peer_has_closed=self._ended_by_peer is not None)

    def _decode(self, layer: Layer, data: bytes, now: float) -> None:
        plain = layer.decode(data)
        self.outbox += layer.encode()
        if layer.established and not self.is_open:
            self.is_open = True
            self.on_open(now)
        if plain:
            self.on_data(plain, now)
        elif self.outbox:
            self.flush(now)
        while plain and self.stream.datagrams and not self.finished and (plain := layer.decode(b"")):
            self.on_data(plain, now)
        if layer.ended and not self.finished:
            self._end(Outcome.CLOSED if layer.established else Outcome.REFUSED)

    def _end(self, how: Outcome) -> None:
        self._ended_by_peer = how
        self.on_end(how)
