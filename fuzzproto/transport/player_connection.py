"""Joins a player to a connection: it carries out the player's actions, and keeps the time for it."""

from dataclasses import dataclass, replace
from typing import cast

from fuzzproto.replay.player import Action, Outcome, Player, Then
from fuzzproto.transport.base import PacedStream, Stream
from fuzzproto.transport.connection import Connection

_WAIT, _LINGER, _PAUSE, _CLOSE = Then.WAIT, Then.LINGER, Then.PAUSE, Then.CLOSE  # quicker to look up
_LONGEST_LINGER = 0.15  # seconds, for a peer that goes on sending after its answer
_MOST_LATE_READS = 8
_DATAGRAM_HANDSHAKE = 4.0  # seconds, in which a lost flight is sent twice more


@dataclass(frozen=True, slots=True)
class Timing:
    """In seconds. A wait for a reply lasts as long as that reply is known to need, and at least `reply`."""

    reply: float
    pause: float  # between the packets of a split leg, and after a reply that may not be whole
    stall: float  # for a connection, a handshake or a write that makes no progress
    after_silence: float = 1.0  # the share of `reply` that is left once a leg has gone unanswered


class PlayerConnection(Connection):
    def __init__(self, stream: Stream, player: Player, timing: Timing, opening: Action | None = None) -> None:
        """`opening` is the player's first action, if it has been started already."""
        super().__init__(stream)
        if stream.gap:
            timing = replace(timing, reply=max(timing.reply, stream.gap), pause=max(timing.pause, stream.gap))
        self.player, self._timing, self._opening = player, timing, opening
        self.deadline = 0.0  # when `silence` is due
        self.waits: dict[int, float] = {}  # the longest quiet spell before each exchange, by its index
        self.awaits_timer = False  # an idle peer may still answer
        self.has_ended = False
        self._then, self._timeout = _WAIT, timing.stall
        self._last_event = self._give_up_at = self._linger_until = 0.0

    def start(self, now: float) -> None:
        if self.is_open:  # it was kept, and its player has further steps
            self.finished, self.waits = False, {}
            self._perform(self.player.start(), now)
            return
        if self.layer:
            if self.stream.datagrams:
                self._timeout = max(self._timeout, _DATAGRAM_HANDSHAKE)
            self._restart_wait(now)
        super().start(now)

    def discard_input(self) -> bool:
        """Between two cases. The plugins still see it. Returns whether the connection is fit for another case."""
        self.finished, self._then = False, _PAUSE
        self.stream.acknowledge()
        for _ in range(_MOST_LATE_READS):
            if not self.poll(self._last_event):
                return not (self.finished or self.outbox)
        return False

    def silence(self, now: float) -> None:
        """Nothing more is coming from the peer for now."""
        self.player.script.note_silence()
        if self.outbox or not self.is_open:
            self.abandon()
        else:
            self._perform(self.player.silence(), now)

    def abandon(self) -> None:
        self.on_end(Outcome.UNANSWERED)

    def on_open(self, now: float) -> None:
        self._perform(self._opening or self.player.start(), now)

    def on_data(self, data: bytes, now: float) -> None:
        index, quiet = len(self.player.exchanges), now - self._last_event
        if quiet >= self.waits.get(index, 0.0):
            self.waits[index] = quiet
        self._last_event = now
        action = None if self._then is _CLOSE else self.player.received(data)
        if action and action.then is not _LINGER:
            self._perform(action, now)
            return
        self.stream.acknowledge()
        if self.player.script.pipeline and (packets := self.player.own_packets()):
            self.queue(packets)
            self.flush(now)
        if action:
            self._linger_until = self._linger_until or now + _LONGEST_LINGER
            if now > self._linger_until:
                self._perform(self.player.stop_lingering(), now)
                return
        if self._then is _WAIT:  # more may come, but a reply that never ends must not hold the run up
            self.deadline = min(self._give_up_at, now + (self._timing.pause if self._linger_until else self._timeout))

    def on_flushed(self, has_sent: bool, now: float) -> None:
        if self._then is _CLOSE and not self.outbox:
            self.finished = True
        elif has_sent and (self.is_open or not self.stream.datagrams):  # a repeated flight is no progress
            self._restart_wait(now)

    def on_end(self, how: Outcome) -> None:
        self.player.closed(how)
        self.finished = self.has_ended = True

    def _perform(self, action: Action, now: float) -> None:
        packets, self._then, timeout, self.awaits_timer = action
        self._linger_until = 0.0
        if self._then is _CLOSE and not packets and not self.outbox:
            self.finished = True
            return
        if self.layer:
            self.queue(packets)
        else:  # the same, without the cost of a call
            self.outbox += packets
        least = 0.0 if self.awaits_timer else self._timing.reply
        if self.player.stalled_at is not None:
            least *= self._timing.after_silence
        self._timeout = max(timeout, least) if self._then is _WAIT else self._timing.pause
        if not self.flush(now):
            self._restart_wait(now)

    def _restart_wait(self, now: float) -> None:
        if self.stream.gap:
            now = max(now, cast(PacedStream, self.stream).sent_by)
        wait = self._timing.stall if self.outbox else self._timeout
        self._last_event, self.deadline, self._give_up_at = now, now + wait, now + 2 * wait + self._timing.stall
