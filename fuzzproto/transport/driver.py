"""Plays a case against a server: connects its players, and turns the pump until they have all finished.

Its own work is to decide when a reply is not coming.
"""

import os
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from fuzzproto.replay.player import Player
from fuzzproto.transport.base import Connector
from fuzzproto.transport.connection import failure_outcome
from fuzzproto.transport.player_connection import PlayerConnection, Timing
from fuzzproto.transport.pump import Pump

_SPIN = 0.001  # the reactor cannot sleep for less
_SLOW_REPLIES = 3
_LAST_READS = 8
_DEADLINE, _AWAITS_TIMER = attrgetter("deadline"), attrgetter("awaits_timer")

IsIdle = Callable[[], bool]  # whether the target sleeps, and so has nothing more to say


def has_one_core() -> bool:
    """If so, we have to sleep for a busy target: yielding gives it the core only while it has had less than half."""
    return len(os.sched_getaffinity(0)) == 1


class DriverReport(NamedTuple):
    stalled: bool  # the target stayed busy past the timeout
    waits: dict[int, float]  # for the first player's exchanges, by index
    problem: str  # why the first connection failed, where the outcome alone does not say
    kept: PlayerConnection | None = None  # the first connection, if it was to be kept and is still open


class Driver:
    def __init__(self, pump: Pump[PlayerConnection]) -> None:
        self._pump, self._clock = pump, pump.clock
        self._slow_replies = 0  # lately; spinning for those would only take a core from someone else

    def play(
        self,
        players: Sequence[tuple[Player, Connector]],
        timing: Timing,
        is_idle: IsIdle | None = None,
        keep: bool = False,
    ) -> DriverReport:
        """Each player comes with the way to open its connection.

        With `is_idle`, silence is when the target has gone to sleep, and a timeout means that it is stuck.
        """
        problem = ""
        connections: list[PlayerConnection] = []
        # One sort of work for all, and then the next: Python runs twice as fast when no system call comes between.
        openings = [player.start() for player, _ in players] if len(players) > 1 else [None]
        try:
            for (player, connect), opening in zip(players, openings, strict=True):
                try:
                    connections.append(PlayerConnection(connect(), player, timing, opening))
                except OSError as error:
                    player.closed(failure_outcome(error))
                    problem = problem or error.strerror or ""
        except BaseException:
            for connection in connections:
                connection.close()
            raise
        return self.run(connections, is_idle, problem, keep)

    def run(
        self, connections: Sequence[PlayerConnection], is_idle: IsIdle | None, problem: str = "", keep: bool = False
    ) -> DriverReport:
        pump, stalled, kept = self._pump, False, None
        try:
            pump.add(*connections)
            while busy := pump.unfinished():
                stalled = self._await_event(busy, is_idle) or stalled
            if keep and connections and not connections[0].has_ended:
                pump.release(kept := connections[0])
        finally:
            pump.close_all()
        if not connections:
            return DriverReport(stalled, {}, problem)
        return DriverReport(stalled, connections[0].waits, connections[0].layer_problem or problem, kept)

    def _await_event(self, busy: list[PlayerConnection], is_idle: IsIdle | None) -> bool:
        """Handles the next event: bytes, silence or a timeout. Returns whether that was a stall."""
        pump = self._pump
        deadline = min(map(_DEADLINE, busy))
        if is_idle and any(map(_AWAITS_TIMER, busy)):
            is_idle = None
        started = now = self._clock()
        seen_idle, spin = 0, _SPIN if self._slow_replies < _SLOW_REPLIES else 0
        while now < deadline:
            if is_idle and (seen_idle or now - started < spin):
                os.sched_yield()  # the target may be waiting for this very core
                has_acted = pump.turn()
            else:
                has_acted = pump.turn(_SPIN if is_idle else deadline - now + _SPIN / 2)
            if has_acted:
                self._note_reply(is_slow=pump.last_turn - started > _SPIN / 2)
                return False
            now = pump.last_turn
            if seen_idle == 2:  # twice, because a thread shows as asleep just before its last look for work
                for connection in busy:
                    connection.silence(now)
                return False
            seen_idle = seen_idle + 1 if is_idle and is_idle() else 0
            if spin and is_idle and not seen_idle and has_one_core():
                spin = 0
        return self._time_out(busy, now, is_idle)

    def _note_reply(self, is_slow: bool) -> None:
        self._slow_replies = min(self._slow_replies + 1, 2 * _SLOW_REPLIES) if is_slow else self._slow_replies // 2

    def _time_out(self, busy: list[PlayerConnection], now: float, is_idle: IsIdle | None) -> bool:
        for connection in busy:  # we may have been the slow one, so read what has come meanwhile
            for _ in range(_LAST_READS):
                if connection.deadline > now or not connection.poll(now):
                    break
        late = [connection for connection in busy if not connection.finished and connection.deadline <= now]
        stalled = bool(late) and is_idle is not None and not is_idle()
        for connection in late:
            if stalled:
                connection.abandon()
            else:
                connection.silence(now)
        return stalled
