"""Runs the players of one case to their end, turning the reactor by hand so that callers are plain functions."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fuzzproto.replay.link import Link, Timing, failure_outcome
from fuzzproto.replay.player import Player
from fuzzproto.replay.wire import Dialer

_SPIN = 0.001  # the reactor cannot sleep for less
Idle = Callable[[], bool]


class Played(NamedTuple):
    stalled: bool  # the target stayed busy past the timeout
    waits: dict[int, float]  # for the first player's exchanges, by index
    trouble: str  # why the first connection failed, where the outcome alone does not say


def new_reactor() -> Any:
    """A reactor of our own rather than the global one, which could not be started twice."""
    from twisted.internet.pollreactor import PollReactor

    return PollReactor()  # type: ignore[no-untyped-call]


class Driver:
    def __init__(self, dialer: Dialer, reactor: Any, clock: Callable[[], float] = time.monotonic) -> None:
        self.dialer, self._reactor, self._clock = dialer, reactor, clock
        self._ready: list[Link] = []

    def play(self, players: Sequence[Player], timing: Timing, idle: Idle | None = None) -> Played:
        """With `idle`, silence is when the target has gone to sleep, and a timeout means that it is stuck."""
        links: list[Link] = []
        trouble, stalled = "", False
        try:
            for player in players:
                try:
                    wire = self.dialer.dial()
                except OSError as error:
                    player.closed(failure_outcome(error))
                    trouble = trouble or error.strerror or ""
                else:
                    links.append(Link(player, wire, timing, self._reactor, self._ready.append))
                    links[-1].start(self._clock())
            busy = links
            while busy := [link for link in busy if not link.finished]:
                stalled = self._wait(busy, idle) or stalled
        finally:
            for link in links:
                link.close()
        if links and (tls := links[0].wire.tls):
            trouble = tls.error or ("" if tls.established else "the TLS handshake did not finish")
        return Played(stalled, links[0].slowest if links else {}, trouble)

    def _wait(self, busy: list[Link], idle: Idle | None) -> bool:
        """Handles the next event. Returns whether that was a stall."""
        deadline = busy[0].deadline if len(busy) == 1 else min(link.deadline for link in busy)
        ready, poll, clock = self._ready, self._reactor.doIteration, self._clock
        started = now = clock()
        asleep = 0
        while now < deadline:
            if idle is None:
                poll(deadline - now + _SPIN / 2)
            elif asleep or now - started < _SPIN:
                os.sched_yield()  # the target may be waiting for this very core
                poll(0)
            else:
                poll(_SPIN)
            now = clock()
            if ready:
                break
            if asleep == 2:  # seen twice, because a thread shows as asleep just before its last look for work
                for link in busy:
                    link.silence(now)
                return False
            asleep = asleep + 1 if idle and idle() else 0
        else:
            poll(0)  # we may have been the slow one
            if not ready or now > deadline + 1:
                ready.clear()
                return self._expire(busy, now, idle)
        for link in ready:
            link.ready(now)
        ready.clear()
        return False

    def _expire(self, busy: list[Link], now: float, idle: Idle | None) -> bool:
        stalled = idle is not None and not idle()
        for link in busy:
            if stalled:
                link.abandon()
            elif link.deadline <= now:
                link.silence(now)
        return stalled
