"""One run of a client that we start, from its start until it exits or has nothing left to do."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

from fuzzproto.execute.clients.context import ClientContext
from fuzzproto.execute.observation import Stall
from fuzzproto.replay.answering import AnsweringScript, CaseProgress, Responder
from fuzzproto.replay.beacons import TransactionId
from fuzzproto.replay.player import Exchange
from fuzzproto.replay.recording import RenderListener
from fuzzproto.replay.transcript import TranscriptWriter
from fuzzproto.session.case import Case
from fuzzproto.transport.base import PeerAddress
from fuzzproto.transport.player_connection import Timing

_SPIN = 0.001
_FIRST_CONTACT_WAIT = 0.02
_RETRY = 0.8  # a client that comes back this long after the case is through has started over
_MOST_CONNECTIONS = 32  # beyond as many as were recorded


class ClientTimeouts(NamedTuple):
    """In seconds."""

    start: float  # for the first sign of the client
    idle: float  # before an idle client counts as silent
    clean_idle: float  # the same before the first mutated answer, when the case cannot be what holds it up
    busy: float  # before a busy one counts as stuck
    may_reconnect: bool  # once the case is through


class ClientRun:
    def __init__(
        self,
        context: ClientContext,
        responder: Responder,
        case: Case,
        transcript: TranscriptWriter | None = None,
        on_render: RenderListener | None = None,
    ) -> None:
        assert context.process
        self._context, self._client, self._responder = context, context.process, responder
        self.transcript, self._on_render = transcript, on_render
        self.progress = CaseProgress(responder, case)
        self.scripts: list[AnsweringScript] = []  # one for each connection
        self.longest_busy = self.start_up = 0.0
        self._longest_idle = self._needed_idle = self._last_event = 0.0
        self._owed = len(self.progress.pending)
        self._ports: list[int] = []
        self._has_overstayed = False

    @property
    def ids(self) -> list[TransactionId]:
        """All by which evidence may name this run."""
        keys = [TransactionId(key) for script in reversed(self.scripts) if (key := script.transaction_key)]
        numbers = [self._client.launches] if keys else [self._client.launches, *self._ports]
        return [*keys, *(TransactionId(None, number) for number in numbers)]

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for script in self.scripts for exchange in script.exchanges]

    @property
    def has_asked(self) -> bool:
        return any(script.has_begun for script in self.scripts)

    def longest_idle(self, has_exited: bool) -> float:
        """Of the pauses that had to be waited out. One that led to no awaited request counts only before an exit."""
        return self._longest_idle if has_exited else self._needed_idle

    def run(self, timeouts: ClientTimeouts, hold: bool, wait_until_idle: Callable[[], Stall | None]) -> Stall | None:
        """`wait_until_idle` is called for a client that stays busy."""
        self._timeouts, self._timing = timeouts, Timing(timeouts.busy, timeouts.busy, timeouts.busy)
        self._context.pace()
        self._context.launch(hold)
        try:
            return self._converse(wait_until_idle) if self._await_contact() else None
        finally:
            self._context.hang_up()

    def _await_contact(self) -> bool:
        started = time.monotonic()
        while not self._answer(_FIRST_CONTACT_WAIT):
            if self._client.exit_status() or time.monotonic() > started + self._timeouts.start:
                return self._answer(0)
        self._owed, self._last_event = len(self.progress.pending), time.monotonic()
        self.start_up = self._last_event - started
        return True

    def _converse(self, wait_until_idle: Callable[[], Stall | None]) -> Stall | None:
        client, context, timeouts = self._client, self._context, self._timeouts
        last, idle_since, seen_idle, wait = time.monotonic(), 0.0, 0, 0.0
        while not self._has_overstayed:
            has_acted, now = self._answer(wait), time.monotonic()
            if has_acted or client.exit_status():
                self._measure(busy=(idle_since or now) - last, idle=now - (idle_since or now))
                if not has_acted and not self._answer(0):
                    break
            elif now < self._last_event + timeouts.start and not self.has_asked:
                last, wait = now, _SPIN  # nothing has been said yet, so the case cannot be what holds it up
                continue
            elif not client.idle():
                seen_idle, wait = 0, _SPIN if now - last > _SPIN else 0
                if now <= (idle_since + self._idle_limit if idle_since else last) + timeouts.busy:
                    os.sched_yield()
                    continue
                if not context.connections and (stall := wait_until_idle()):
                    return stall
                context.hang_up()  # it may only be polling for more
            elif (seen_idle := seen_idle + 1) <= 2:  # a thread shows as asleep just before its last look for work
                wait = 0
                continue
            else:
                idle_since = idle_since or now
                is_silent = now - idle_since >= self._idle_limit
                if due := [each for each in context.connections if is_silent or each.player.is_pausing]:
                    context.silence(due)
                elif is_silent:
                    break
                else:
                    wait = _SPIN
                    continue
            last, idle_since, seen_idle, wait = time.monotonic(), 0.0, 0, 0.0
            self._last_event = last
        return None

    @property
    def _idle_limit(self) -> float:
        is_clean = self.progress.is_before_mutation and not self.progress.is_over
        return self._timeouts.clean_idle if is_clean else self._timeouts.idle

    def _measure(self, busy: float, idle: float) -> None:
        """Notes how the client has spent the time before an event, for calibration."""
        self.longest_busy, self._longest_idle = max(self.longest_busy, busy), max(self._longest_idle, idle)
        if len(self.progress.pending) < self._owed:
            self._owed, self._needed_idle = len(self.progress.pending), self._longest_idle

    def _answer(self, wait: float) -> bool:
        return self._context.answer(self._welcome, self._timing, wait)

    def _welcome(self, peer: PeerAddress) -> tuple[AnsweringScript, TranscriptWriter | None]:
        context = self._context
        is_through = bool(self.scripts) and self.progress.is_over and not context.connections
        is_retry = time.monotonic() > self._last_event + _RETRY
        is_too_many = len(self.scripts) >= len(self._responder.recording.sessions) + _MOST_CONNECTIONS
        self._has_overstayed = is_too_many or (is_through and (is_retry or not self._timeouts.may_reconnect))
        if not self.scripts:  # what it does before it comes is no part of the case
            context.observers.arm(self.progress.case)
        if isinstance(peer, tuple):
            self._ports.append(peer[1])
        script = AnsweringScript(self._responder, lambda _: self.progress, context.new_pipeline(0), self._on_render)
        self.scripts.append(script)
        return script, self.transcript
