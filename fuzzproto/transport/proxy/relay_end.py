"""Our connection to one of the two programs."""

from collections.abc import Callable

from fuzzproto.replay.player import Outcome
from fuzzproto.session.model import Side
from fuzzproto.transport.base import Stream
from fuzzproto.transport.connection import Connection


class RelayEnd(Connection):
    """It hands what it reads to `on_input`, and ends the `other` when it ends itself."""

    other: "RelayEnd"

    def __init__(self, stream: Stream, side: Side, is_accepted: bool) -> None:
        super().__init__(stream)
        self.side, self._is_accepted = side, is_accepted
        self.on_input: Callable[[RelayEnd, bytes, float], None] = lambda *_: None
        self.on_input_end: Callable[[RelayEnd], None] = lambda _: None
        self.on_established: Callable[[float], None] = lambda _: None
        self.was_refused = False
        self.connect_by: float | None = None
        self._early: list[bytes] = []  # what came for it during its handshake
        self._is_closing = self._is_half_closing = False

    def hold(self) -> None:
        """Reads and sends nothing until its layer has started."""
        self.is_open = self.is_reading = False

    def forward(self, data: bytes, now: float) -> None:
        if not self.is_open:
            self._early.append(data)
        elif not self.finished:
            self.queue([data])
            self.flush(now)

    def on_open(self, now: float) -> None:
        early, self._early = self._early, []
        self.queue(early)
        self.flush(now)
        self.on_established(now)

    def on_data(self, data: bytes, now: float) -> None:
        self.on_input(self, data, now)

    def on_flushed(self, has_sent: bool, now: float) -> None:
        self._close_if_due()

    def on_end(self, how: Outcome) -> None:
        other = self.other
        self.on_input_end(self)
        if how is Outcome.CLOSED and self._is_accepted and not self.layer:
            self.is_reading = False  # it may have finished sending, and still wait for the answer
            other._is_half_closing = not other.layer  # TLS has no half-close
        elif how is Outcome.CLOSED and self.layer and other.layer and other.is_open and not other.stream.datagrams:
            # Closing at once would reset the connection if the other program is still sending its session tickets.
            self.finished = other._is_half_closing = True
            other.outbox += other.layer.close()
        else:
            self.was_refused = how in (Outcome.REFUSED, Outcome.UNANSWERED)
            self.finished = other._is_closing = True
        other._close_if_due()

    def _close_if_due(self) -> None:
        if self.outbox or (self._early and self.is_reading):
            return
        if self._is_closing:
            self.finished = True
        elif self._is_half_closing:
            self._is_half_closing = False
            self.stream.end_sending()
