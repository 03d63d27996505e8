"""Runs a player for each transaction that comes to a listener, turning the reactor by hand."""

import select
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from fuzzproto.replay.answering import AnsweringScript
from fuzzproto.replay.link import Link, Timing, Watched
from fuzzproto.replay.listener import Listener
from fuzzproto.replay.player import Player, Tap

_MOST_OPEN = 500  # below the usual limit on descriptors; further clients wait in the backlog


class Visit(NamedTuple):
    link: Link
    script: AnsweringScript
    client: Any  # its address


Welcome = Callable[[Any], tuple[AnsweringScript, Tap | None]]


class Host:
    def __init__(self, listener: Listener, reactor: Any, clock: Callable[[], float] = time.monotonic) -> None:
        self.listener, self._reactor, self._clock = listener, reactor, clock
        self.visits: list[Visit] = []
        self.trouble = ""  # with the last TLS handshake that failed
        self.wake_on(listener.sock.fileno())

    def wake_on(self, descriptor: int) -> None:
        """Ends a wait in `turn` whenever there is something to read there."""
        self._reactor.addReader(Watched(descriptor, lambda: None))

    def turn(self, welcome: Welcome, timing: Timing, wait: float) -> bool:
        """Waits that long at most, and does what can be done. Returns whether there was anything."""
        if wait:
            for visit in self.visits:
                visit.link.register()
            self._reactor.doIteration(wait)
        now, acted = self._clock(), False
        for wire, client in self.listener.arrivals() if len(self.visits) < _MOST_OPEN else ():
            script, tap = welcome(client)
            link = Link(Player(script, tap=tap), wire, timing, self._reactor, lambda _: None)
            self.visits.append(Visit(link, script, client))
            link.start(now)
            acted = True
        for link, _, _ in self.visits:
            acted = (not link.finished and link.ready(now)) or acted
        self._see_off()
        return acted

    def expects_visit(self, wait: float) -> bool:
        """Whether a client comes within the wait. It is left in the queue."""
        return self.listener.has_queued or bool(select.select([self.listener.sock], [], [], wait)[0])

    def silence(self, visits: list[Visit]) -> None:
        """Nothing more is coming from these for now."""
        for link, script, _ in visits:
            script.fell_silent = True
            link.silence(self._clock())
        self._see_off()

    def close_all(self) -> None:
        for visit in self.visits:
            visit.link.abandon()
        self._see_off()

    def turn_away(self) -> None:
        """Drops whatever a client that is gone has left in the queue."""
        self.close_all()
        for _ in range(_MOST_OPEN):
            if not self.expects_visit(0):
                break
            for wire in [wire for wire, _ in self.listener.arrivals()]:
                wire.discard()

    def _see_off(self) -> None:
        for link, _, _ in self.visits:
            if link.finished:
                link.close()
                if (tls := link.wire.tls) and not tls.established:
                    self.trouble = tls.error or "the TLS handshake did not finish"
        self.visits = [visit for visit in self.visits if not visit.link.finished]
