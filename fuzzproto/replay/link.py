"""Joins one player to one socket on Twisted's reactor."""

import errno
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fuzzproto.replay.player import Action, Outcome, Player, Then
from fuzzproto.replay.tls import TlsFilter
from fuzzproto.replay.wire import Wire

_UNREACHABLE = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENOENT, errno.EHOSTDOWN)
_WAIT, _LINGER, _CLOSE = Then.WAIT, Then.LINGER, Then.CLOSE  # quicker to look up


@dataclass(frozen=True, slots=True)
class Timing:
    """In seconds. A wait for a reply lasts as long as that reply is known to need, and at least `reply`."""

    reply: float
    pause: float  # between the packets of a split leg, and after a reply that may not be whole
    stall: float  # for a connection, a handshake or a write that makes no progress
    after_silence: float = 1.0  # the share of `reply` that is left once a leg has gone unanswered


def failure_outcome(error: OSError) -> Outcome:
    if error.errno in _UNREACHABLE:
        return Outcome.REFUSED
    return Outcome.UNANSWERED if error.errno in (errno.ETIMEDOUT, errno.EAGAIN, None) else Outcome.RESET


class Watched:
    """A descriptor on the reactor, which only says when it is ready.

    The work is done outside the reactor, where an exception is not swallowed.
    """

    def __init__(self, descriptor: int, on_ready: Callable[[], None]) -> None:
        self._descriptor, self._on_ready = descriptor, on_ready

    def fileno(self) -> int:
        return self._descriptor

    def logPrefix(self) -> str:
        return "fuzzproto"

    def doRead(self) -> None:
        self._on_ready()

    doWrite = doRead

    def connectionLost(self, reason: object) -> None:
        self._on_ready()

    readConnectionLost = connectionLost


class Link:
    def __init__(
        self, player: Player, wire: Wire, timing: Timing, reactor: Any, on_ready: Callable[["Link"], None]
    ) -> None:
        self.player, self.wire = player, wire
        self.deadline = 0.0
        self.finished = False
        self.slowest: dict[int, float] = {}  # the longest quiet spell before each exchange, by its index
        self._timing, self._reactor, self._on_ready = timing, reactor, on_ready
        self._outbox: list[bytes | memoryview] = []
        self._then, self._patience = _WAIT, timing.stall
        self._last_event = self._give_up_at = 0.0
        self._started = False
        self._fetched: bytes | OSError | None = None
        self._watched: Watched | None = None
        self._ended: Outcome | None = None

    def register(self) -> None:
        """Only a link that has to be waited for goes on the reactor."""
        if self.wire.fileno() >= 0:
            self._watched = self._watched or Watched(self.wire.fileno(), lambda: self._on_ready(self))
            self._reactor.addReader(self._watched)
            (self._reactor.addWriter if self._outbox else self._reactor.removeWriter)(self._watched)

    def start(self, now: float, opening: Action | None = None) -> None:
        """`opening` is the player's first action, if it has been started already."""
        if tls := self.wire.tls:
            self._restart_wait(now)
            tls.decrypt(b"")
            self._outbox.append(tls.encrypt())
            self._flush(now)
        else:
            self._started = True
            self._perform(opening or self.player.start(), now)

    def fetch(self) -> bool:
        """Only reads. Returns whether `ready` has anything to do."""
        try:
            self._fetched = self.wire.receive()
        except BlockingIOError:
            return bool(self._outbox)
        except OSError as error:
            self._fetched = error
        return True

    def ready(self, now: float) -> bool:
        """Does what can be done without blocking. Returns whether there was anything."""
        wrote = bool(self._outbox) and self._flush(now)
        if self.finished:
            return True
        if self._fetched is None:
            self.fetch()
        data, self._fetched = self._fetched, None
        if data is None:
            return wrote
        if isinstance(data, OSError):
            self._end(failure_outcome(data))
        elif not data and not self.wire.datagrams:
            self._end(self._ended or Outcome.CLOSED)
        elif tls := self.wire.tls:
            self._decrypt(tls, data, now)
        else:
            self._hear(data, now)
        return True

    def _decrypt(self, tls: TlsFilter, data: bytes, now: float) -> None:
        plain = tls.decrypt(data)
        if reply := tls.encrypt():
            self._outbox.append(reply)
        if tls.established and not self._started:
            self._started = True
            self._perform(self.player.start(), now)
        if plain:
            self._hear(plain, now)
        elif self._outbox:
            self._flush(now)
        if tls.ended and not self.finished:
            self._end(Outcome.CLOSED if tls.established else Outcome.REFUSED)

    def silence(self, now: float) -> None:
        if self._outbox or not self._started:
            self.abandon()
        else:
            self._perform(self.player.silence(), now)

    def abandon(self) -> None:
        self.player.closed(Outcome.UNANSWERED)
        self._finish()

    def close(self) -> None:
        if not self.finished:
            self._finish()
        if self.wire.tls:
            with suppress(OSError):
                self.wire.send(self.wire.tls.goodbye())
        self.wire.close(peer_has_closed=self._ended is not None)

    def _hear(self, data: bytes, now: float) -> None:
        index, quiet = len(self.player.exchanges), now - self._last_event
        if quiet >= self.slowest.get(index, 0.0):
            self.slowest[index] = quiet
        self._last_event = now
        action = None if self._then is _CLOSE else self.player.received(data)
        if action and action.then is not _LINGER:
            self._perform(action, now)
            return
        self.wire.acknowledge()
        if self._then is _WAIT:  # more may come, but a reply that never ends must not hold the run up
            self.deadline = min(self._give_up_at, now + (self._timing.pause if action else self._patience))

    def _perform(self, action: Action, now: float) -> None:
        packets, self._then, timeout = action
        if self._then is _CLOSE and not packets and not self._outbox:
            self._finish()
            return
        tls = self.wire.tls
        self._outbox.extend(map(tls.encrypt, packets) if tls else packets)
        least = self._timing.reply * (1 if self.player.stalled_at is None else self._timing.after_silence)
        self._patience = max(timeout, least) if self._then is _WAIT else self._timing.pause
        if not self._flush(now):
            self._restart_wait(now)

    def _flush(self, now: float) -> bool:
        """Returns whether anything was written."""
        outbox, sent = self._outbox, 0
        while outbox:
            try:
                sent = self.wire.send(outbox[0])
            except OSError as error:
                if error.errno in (errno.EAGAIN, errno.ENOTCONN, errno.ENOBUFS):
                    break
                if error.errno == errno.EMSGSIZE:
                    del outbox[0]
                    continue
                if self.wire.datagrams or error.errno in _UNREACHABLE:
                    self._end(failure_outcome(error))
                    return True
                self._ended = failure_outcome(error)  # a parting reply may still be there to read
                outbox.clear()
                break
            if sent < len(outbox[0]):
                outbox[0] = memoryview(outbox[0])[sent:]
                break
            del outbox[0]
        if self._then is _CLOSE and not outbox:
            self._finish()
        elif sent:
            self._restart_wait(now)
        return bool(sent)

    def _restart_wait(self, now: float) -> None:
        wait = self._timing.stall if self._outbox else self._patience
        self._last_event, self.deadline, self._give_up_at = now, now + wait, now + 2 * wait + self._timing.stall

    def _end(self, how: Outcome) -> None:
        self._ended = how
        self.player.closed(how)
        self._finish()

    def _finish(self) -> None:
        self.finished = True
        if self._watched:
            self._reactor.removeReader(self._watched)
            self._reactor.removeWriter(self._watched)
            self._watched = None
