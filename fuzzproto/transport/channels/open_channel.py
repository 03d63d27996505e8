"""One open channel. It keeps what comes until the player waits for it."""

from collections import deque
from collections.abc import Callable

from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import ChannelLog
from fuzzproto.session.model import ChannelAction
from fuzzproto.transport.base import Layer, Stream
from fuzzproto.transport.connection import Connection
from fuzzproto.transport.tls_layer import client_hello_offset

_MOST_KEPT = 1 << 20  # bytes that nobody has waited for


class OpenChannel(Connection):
    def __init__(self, stream: Stream, log: ChannelLog | None, answer_tls: Callable[[], Layer] | None) -> None:
        """With `answer_tls`, it switches to TLS as soon as the peer starts a handshake."""
        super().__init__(stream)
        self.ending: Outcome | None = None
        self.is_closing = False  # we have said all
        self._log, self._answer_tls = log, answer_tls
        self._inbox: deque[bytes] = deque()
        self._kept = 0

    @property
    def is_busy(self) -> bool:
        return not self.finished and (bool(self.outbox) or not self.is_open)

    def take(self) -> bytes | None:
        if not self._inbox:
            return None
        self._kept -= len(self._inbox[0])
        return self._inbox.popleft()

    def send(self, data: bytes, now: float) -> None:
        if self.finished or self.is_closing:
            return
        if self._log:
            self._log.data(True, data)
        self.queue([data])
        self.flush(now)

    def start_tls(self, layer: Layer, now: float, hello: bytes = b"") -> None:
        """`hello` is the peer's, if it has begun."""
        if self._log:
            self._log.action(not hello, ChannelAction.START_TLS)
        self.start_layer(layer, now, hello)

    def end_sending(self, now: float) -> None:
        """A full close could reset the connection before the peer has read all."""
        if self.finished or self.is_closing:
            return
        if self._log:
            self._log.action(True, ChannelAction.CLOSE)
        if self.layer:
            self.outbox += self.layer.close()
        self.is_closing = True
        self.flush(now)

    def on_open(self, now: float) -> None:
        pass

    def on_data(self, data: bytes, now: float) -> None:
        hello = client_hello_offset(data) if self._answer_tls and not self.layer else None
        plain = data[:hello]
        if plain and self._kept < _MOST_KEPT:
            if self._log:
                self._log.data(False, plain)
            self._inbox.append(plain)
            self._kept += len(plain)
        if self._answer_tls and hello is not None:
            self.start_tls(self._answer_tls(), now, data[hello:])

    def on_flushed(self, has_sent: bool, now: float) -> None:
        if self.is_closing and not self.outbox:
            self.stream.end_sending()

    def on_end(self, how: Outcome) -> None:
        """A peer that has finished sending may still wait for our answer."""
        if self._log and not self.ending and how is not Outcome.UNANSWERED:
            self._log.action(False, ChannelAction.CLOSE)
        self.ending, self.is_reading = self.ending or how, False
        self.finished = how is not Outcome.CLOSED or not self.is_open
