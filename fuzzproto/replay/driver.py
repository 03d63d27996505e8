"""Runs the players of one case to their end, turning the reactor by hand so that callers are plain functions."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fuzzproto.replay.link import Link, Timing, failure_outcome
from fuzzproto.replay.player import Action, Player
from fuzzproto.replay.wire import Dialer, Wire

_SPIN = 0.001  # the reactor cannot sleep for less
_SLOW_REPLIES = 3
_LAST_READS = 8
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
        self._slow_replies = 0  # lately; spinning for those would only take a core from someone else

    def play(self, players: Sequence[Player], timing: Timing, idle: Idle | None = None) -> Played:
        """With `idle`, silence is when the target has gone to sleep, and a timeout means that it is stuck."""
        links: list[Link] = []
        trouble, stalled = "", False
        # One sort of work for all, and then the next: Python runs twice as fast when no system call comes between.
        is_early = len(players) > 1 and not self.dialer.is_secure
        openings = [player.start() if is_early else None for player in players]
        wires: list[tuple[Wire, Player, Action | None]] = []
        try:
            for player, opening in zip(players, openings, strict=True):
                try:
                    wires.append((self.dialer.dial(), player, opening))
                except OSError as error:
                    player.closed(failure_outcome(error))
                    trouble = trouble or error.strerror or ""
            now, on_ready = self._clock(), self._ready.append
            links = [Link(player, wire, timing, self._reactor, on_ready) for wire, player, _ in wires]
            for link, (_, _, opening) in zip(links, wires, strict=True):
                link.start(now, opening)
            busy = links
            while busy := [link for link in busy if not link.finished]:
                stalled = self._wait(busy, idle) or stalled
        finally:
            for link in links:
                link.close()
            for wire, _, _ in wires[len(links) :]:
                wire.close(peer_has_closed=False)
        if links and (tls := links[0].wire.tls):
            trouble = tls.error or ("" if tls.established else "the TLS handshake did not finish")
        return Played(stalled, links[0].slowest if links else {}, trouble)

    def _wait(self, busy: list[Link], idle: Idle | None) -> bool:
        """Handles the next event. Returns whether that was a stall."""
        deadline = busy[0].deadline if len(busy) == 1 else min(link.deadline for link in busy)
        started = now = self._clock()
        asleep, spin = 0, _SPIN if self._slow_replies < _SLOW_REPLIES else 0
        while now < deadline:
            if idle and (asleep or now - started < spin):
                os.sched_yield()  # the target may be waiting for this very core
                ready = busy
            else:
                ready = self._block(busy, _SPIN if idle else deadline - now + _SPIN / 2)
            now = self._clock()
            if len(ready) > 1:
                ready = [link for link in ready if link.fetch()]
            if [link for link in ready if link.ready(now)]:
                is_slow = now - started > _SPIN / 2
                self._slow_replies = (
                    min(self._slow_replies + 1, 2 * _SLOW_REPLIES) if is_slow else self._slow_replies // 2
                )
                return False
            if asleep == 2:  # seen twice, because a thread shows as asleep just before its last look for work
                for link in busy:
                    link.silence(now)
                return False
            asleep = asleep + 1 if idle and idle() else 0
        for link in busy:  # we may have been the slow one, so read what has come meanwhile
            for _ in range(_LAST_READS):
                if link.finished or link.deadline > now or not link.ready(now):
                    break
        return self._expire([link for link in busy if not link.finished and link.deadline <= now], now, idle)

    def _block(self, busy: list[Link], timeout: float) -> list[Link]:
        for link in busy:
            link.register()
        self._ready.clear()
        self._reactor.doIteration(timeout)
        return self._ready

    def _expire(self, late: list[Link], now: float, idle: Idle | None) -> bool:
        stalled = bool(late) and idle is not None and not idle()
        for link in late:
            if stalled:
                link.abandon()
            else:
                link.silence(now)
        return stalled
