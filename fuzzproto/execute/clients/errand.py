"""One run of the client, from its start until it exits or has nothing left to do."""

import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from fuzzproto.execute.clients.stand import Stand
from fuzzproto.execute.failure import Failure
from fuzzproto.replay.answering import AnsweringScript, Serving
from fuzzproto.replay.beacons import TransactionId
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import Exchange, Tap
from fuzzproto.session.case import Case

_SPIN = 0.001
_DOZE = 0.02
_RETRY = 0.8  # a client that comes back this long after the case is through has started over
_MOST_CONNECTIONS = 32  # beyond as many as were recorded


class Patience(NamedTuple):
    """In seconds."""

    start: float  # for the first sign of the client
    rest: float  # before an idle client counts as silent
    work: float  # before a busy one counts as stuck
    outstay: bool  # whether it may go on connecting once the case is through


class Errand:
    def __init__(self, stand: Stand, case: Case) -> None:
        assert stand.client
        self._stand, self._client, self._host = stand, stand.client, stand.host
        self.serving = Serving(stand.machine, case)
        self.scripts: list[AnsweringScript] = []
        self.longest_work = self.start_up = 0.0
        self._longest_rest = self._needed_rest = self._last_event = 0.0
        self._owed = len(self.serving.pending)
        self._ports: list[int] = []
        self._has_outstayed = False

    @property
    def ids(self) -> list[TransactionId]:
        keys = [TransactionId(script.key) for script in self.scripts if script.key]
        numbers = [self._client.launches, *self._ports * (not keys)]
        return [*keys[::-1], *(TransactionId(None, number) for number in numbers)]

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for script in self.scripts for exchange in script.exchanges]

    def longest_rest(self, has_exited: bool) -> float:
        """Of those that had to be waited out. Those that led to no awaited request count only on the way to an exit."""
        return self._longest_rest if has_exited else self._needed_rest

    def run(self, patience: Patience, wait_out: Callable[[], Failure | None]) -> Failure | None:
        """`wait_out` judges a client that stays busy."""
        self._patience, self._timing = patience, Timing(patience.work, patience.work, patience.work)
        self._stand.pace()
        self._stand.launch()
        try:
            return self._attend(wait_out) if self._await_contact() else None
        finally:
            self._host.close_all()

    def _await_contact(self) -> bool:
        started = time.monotonic()
        while not self._turn(_DOZE):
            if self._client.exit_status() or time.monotonic() > started + self._patience.start:
                return self._turn(0)
        self._owed, self._last_event = len(self.serving.pending), time.monotonic()
        self.start_up = self._last_event - started
        return True

    def _attend(self, wait_out: Callable[[], Failure | None]) -> Failure | None:
        client, host, patience = self._client, self._host, self._patience
        last, resting_since, looks, wait = time.monotonic(), 0.0, 0, 0.0
        while not self._has_outstayed:
            acted, now = self._turn(wait), time.monotonic()
            if acted or client.exit_status():
                self._longest_rest = max(self._longest_rest, now - (resting_since or now))
                if len(self.serving.pending) < self._owed:
                    self._owed, self._needed_rest = len(self.serving.pending), self._longest_rest
                self.longest_work = max(self.longest_work, (resting_since or now) - last)
                if not acted and not self._turn(0):
                    break
            elif now < self._last_event + patience.start and not any(script.has_begun for script in self.scripts):
                last, wait = now, _SPIN  # nothing has been said yet, so the case cannot be what holds it up
                continue
            elif not client.idle():
                looks, wait = 0, _SPIN * (now - last > _SPIN)
                if now - (resting_since or last) <= patience.work + patience.rest * bool(resting_since):
                    os.sched_yield()
                    continue
                if not host.visits and (failure := wait_out()):
                    return failure
                host.close_all()  # it may only be polling for more
            elif (looks := looks + 1) <= 2:  # a thread shows as asleep just before its last look for work
                wait = 0
                continue
            else:
                resting_since = resting_since or now
                has_rested = now - resting_since >= patience.rest
                if due := [visit for visit in host.visits if has_rested or visit.link.player.is_pausing]:
                    host.silence(due)
                elif has_rested:
                    break
                else:
                    wait = _SPIN
                    continue
            last, resting_since, looks, wait = time.monotonic(), 0.0, 0, 0.0
            self._last_event = last
        return None

    def _turn(self, wait: float) -> bool:
        return self._host.turn(self._welcome, self._timing, wait)

    def _welcome(self, address: Any) -> tuple[AnsweringScript, Tap | None]:
        is_through = bool(self.scripts) and self.serving.is_over and not self._host.visits
        most = len(self._stand.recording.sessions) + _MOST_CONNECTIONS
        is_retry = time.monotonic() > self._last_event + _RETRY
        self._has_outstayed = len(self.scripts) >= most or (is_through and (is_retry or not self._patience.outstay))
        if not self.scripts:  # what it does before it comes is no part of the case
            self._stand.instruments.arm(self.serving.case.fault)
        self._ports += address[1:2] if isinstance(address, tuple) else ()
        self.scripts.append(AnsweringScript(self._stand.machine, lambda _: self.serving, self._stand.chain(0)))
        return self.scripts[-1], self._stand.tap()
