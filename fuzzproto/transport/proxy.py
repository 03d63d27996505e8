"""A relay between a real client and its server that reports what passes. TLS ends here, on both sides."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from fuzzproto.config.settings import Settings
from fuzzproto.replay.player import Outcome
from fuzzproto.session.model import Side
from fuzzproto.transport.base import Listener, PeerAddress, Stream, Transport
from fuzzproto.transport.connection import Connection
from fuzzproto.transport.pump import Pump

_CONNECT_SECONDS = 10
_MOST_DATAGRAM_CLIENTS = 240  # nothing shows that one has left, so the oldest makes room
_TLS_REMEDIES = {
    Side.CLIENT: "it must speak TLS, and accept our certificate (curl -k) or the one in --listen-cert",
    Side.SERVER: "check the scheme, --cert and --sni",
}


class Opened(NamedTuple):
    connection: int
    client_port: int


class Passed(NamedTuple):
    connection: int
    sender: Side
    data: bytes


class Closed(NamedTuple):
    connection: int
    problem: str = ""


ProxyEvent = Opened | Passed | Closed


class _RelayEnd(Connection):
    """Our connection to one of the two programs. What it reads goes out through the `other`."""

    other: "_RelayEnd"

    def __init__(self, stream: Stream, number: int, side: Side, tell: Callable[[ProxyEvent], None]) -> None:
        super().__init__(stream)
        self.number, self.side, self._tell = number, side, tell
        self.was_refused = False
        self.connect_by: float | None = None
        self._early: list[bytes] = []  # what came for it during its handshake
        self._is_closing = self._is_half_closing = False

    def on_open(self, now: float) -> None:
        self.queue(self._early)
        self.flush(now)

    def on_data(self, data: bytes, now: float) -> None:
        self._tell(Passed(self.number, self.side, data))
        self.other._forward(data, now)

    def on_flushed(self, has_sent: bool, now: float) -> None:
        self._close_if_due()

    def on_end(self, how: Outcome) -> None:
        other = self.other
        if how is Outcome.CLOSED and self.side is Side.CLIENT and not self.layer:
            self.is_reading = False  # it may have finished sending, and still wait for the answer
            other._is_half_closing = not other.layer  # TLS has no half-close
        else:
            self.was_refused = how in (Outcome.REFUSED, Outcome.UNANSWERED)
            self.finished = other._is_closing = True
        other._close_if_due()

    def _forward(self, data: bytes, now: float) -> None:
        if not self.is_open:
            self._early.append(data)
        elif not self.finished:
            self.queue([data])
            self.flush(now)

    def _close_if_due(self) -> None:
        if self.outbox or (self._early and not self.is_open):
            return
        if self._is_closing:
            self.finished = True
        elif self._is_half_closing:
            self._is_half_closing = False
            self.stream.end_sending()


class Proxy:
    def __init__(
        self, listener: Listener, target: Transport, settings: Settings, tell: Callable[[ProxyEvent], None]
    ) -> None:
        self._target, self._connect, self._tell = target, target.connector(settings), tell
        self._numbers = count(1)
        self._pump = Pump[_RelayEnd]()
        self._pump.listen(listener)

    def turn(self, wait: float) -> None:
        """Relays what there is, after waiting that long at most."""
        pump = self._pump
        pump.turn(wait, self._accept)
        for end in pump.connections:
            if end.connect_by and end.stream.is_connected():
                end.connect_by = None
            elif end.connect_by and pump.clock() > end.connect_by:
                end.on_end(Outcome.UNANSWERED)
        for end in pump.close_finished():
            if (problem := self._problem_of(end)) or end.other.finished:
                self._tell(Closed(end.number, problem))

    def close(self) -> None:
        self._pump.close_all()

    def _accept(self, stream: Stream, peer: PeerAddress) -> None:
        number = next(self._numbers)
        self._tell(Opened(number, peer[1] if isinstance(peer, tuple) else 0))
        try:
            server = _RelayEnd(self._connect(), number, Side.SERVER, self._tell)
        except OSError:
            stream.discard()
            self._tell(Closed(number, self._unreachable))
            return
        client = _RelayEnd(stream, number, Side.CLIENT, self._tell)
        client.other, server.other = server, client
        server.connect_by = self._pump.clock() + _CONNECT_SECONDS
        if stream.datagrams and len(ends := self._pump.unfinished()) >= 2 * _MOST_DATAGRAM_CLIENTS:
            ends[0].on_end(Outcome.RESET)
        self._pump.add(client, server)

    @property
    def _unreachable(self) -> str:
        return f"cannot connect to {self._target}; is it running?"

    def _problem_of(self, end: _RelayEnd) -> str:
        if end.layer and end.layer.error:
            return f"TLS with the {end.side} failed; {_TLS_REMEDIES[end.side]}"
        return self._unreachable if end.was_refused and end.side is Side.SERVER else ""
