"""A recording and its target, ready to play."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.replay.driver import Driver, Played, new_reactor
from fuzzproto.replay.endpoint import PORT_PLACEHOLDER, Endpoint
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import Outcome, Player
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.wire import Dialer, DialSettings
from fuzzproto.session.case import Connection
from fuzzproto.session.model import Session, Side, port_of
from fuzzproto.target.isolation import isolate
from fuzzproto.target.ports import free_port, is_free, is_listening, listening_elsewhere
from fuzzproto.target.process import Process

_START_UP_SECONDS = 30
_PATIENT_START = 5  # after this, a server that listens in another way is taken to be ready
_TIME_WAIT_SECONDS = 70
_LINES_SHOWN = 8


@dataclass(frozen=True, slots=True)
class TargetSettings:
    endpoint: Endpoint
    command: tuple[str, ...] = ()  # empty when the target is already running
    isolate: bool = False
    trace: bool = True
    timeout: float | None = None
    rate: float | None = None
    dial: DialSettings = field(default_factory=DialSettings)


class Harness:
    def __init__(
        self,
        recording: Recording,
        settings: TargetSettings,
        driver: Driver,
        process: Process | None,
        note: Callable[[str], None],
    ) -> None:
        self.recording, self.settings, self.process, self.note = recording, settings, process, note
        self._driver = driver
        self._launches = 0
        self._needs_free_port = False
        self._next_turn = 0.0

    @property
    def endpoint(self) -> Endpoint:
        return self._driver.dialer.endpoint

    def play(
        self,
        session: int,
        connections: Sequence[Connection],
        timing: Timing,
        watch: bool = False,
        thorough: bool = False,
    ) -> tuple[Player, Played]:
        """Returns the first connection's player."""
        if self.settings.rate:
            now = time.monotonic()
            time.sleep(max(0.0, self._next_turn - now))
            self._next_turn = max(now, self._next_turn) + 1 / self.settings.rate
        players = [Player(self.recording.script(session, moves), thorough) for moves in connections]
        return players[0], self._driver.play(players, timing, self.process.silent if watch and self.process else None)

    def launch(self) -> None:
        """Starts the target afresh, and returns once it listens."""
        process, endpoint = self.process, self.endpoint
        assert process
        process.stop()
        if endpoint.scheme != "unix" and self.settings.endpoint.port is None:
            endpoint = replace(endpoint, port=free_port(endpoint, endpoint.port))
            self._driver.dialer.aim(endpoint)
        elif endpoint.is_local and is_listening(endpoint):
            raise JobError(f"something already listens on {endpoint}; stop it, choose another port, or add --isolate")
        elif endpoint.scheme == "unix" and self._launches and Path(endpoint.host).is_socket():
            Path(endpoint.host).unlink()  # the dead target's own
        elif self._launches and self._needs_free_port:
            self._wait_for_port()
        try:
            self._start(process, endpoint)
        except JobError:
            # A server without SO_REUSEADDR cannot bind while its old connections linger.
            if (
                self._needs_free_port
                or not self._launches
                or endpoint.scheme == "unix"
                or not endpoint.is_local
                or is_free(endpoint)
            ):
                raise
            self._needs_free_port = True
            self.note(
                f"the target must wait up to a minute to bind {endpoint} again; "
                f"--isolate or {PORT_PLACEHOLDER} avoids that"
            )
            self.launch()

    def _wait_for_port(self) -> None:
        deadline = time.monotonic() + _TIME_WAIT_SECONDS
        while not is_free(self.endpoint) and time.monotonic() < deadline:
            time.sleep(0.1)

    def _start(self, process: Process, endpoint: Endpoint) -> None:
        port = str(endpoint.port or "")
        command = [word.replace(PORT_PLACEHOLDER, port) for word in self.settings.command]
        process.launch(command, {"FUZZPROTO_PORT": port} if port else {})
        self._launches += 1
        started = time.monotonic()
        while not self._is_ready(process):
            waited = time.monotonic() - started
            if death := process.death(wait=min(0.05, waited / 4)):
                raise JobError(
                    f"the target ended with {death} before it listened on {endpoint}; "
                    f"check its command{last_words(process)}"
                )
            if waited > _PATIENT_START and (elsewhere := listening_elsewhere(endpoint)):
                raise JobError(f"the target listens on {elsewhere}, not on {endpoint}; name that with --target")
            if waited > _START_UP_SECONDS:
                raise JobError(
                    f"the target did not listen on {endpoint} within {_START_UP_SECONDS} s; "
                    f"check that the URL has its transport, address and port{last_words(process)}"
                )

    def _is_ready(self, process: Process) -> bool:
        if not self.endpoint.is_local:
            return self.play(0, [()], Timing(0.2, 0.2, 0.2))[0].outcome is not Outcome.REFUSED
        process.settle(0.02)  # a server that has come to rest is usually waiting for us
        return is_listening(self.endpoint) and not process.death()


@contextmanager
def open_harness(
    sessions: Sequence[Session], settings: TargetSettings, note: Callable[[str], None]
) -> Iterator[Harness]:
    if settings.isolate:
        isolate()
    recording = Recording(sessions, Side.CLIENT, settings.endpoint.datagrams)
    dialer = Dialer(settings.endpoint, settings.dial, roaming=any(map(_changes_port, sessions)))
    with ExitStack() as stack:
        process = stack.enter_context(Process(settings.trace)) if settings.command else None
        harness = Harness(recording, settings, Driver(dialer, new_reactor()), process, note)
        if process:
            harness.launch()
            if settings.trace and not process.traced:
                note(
                    "ptrace is not allowed here, so crashes in forked children go unseen, "
                    "and crashes are told apart less well"
                )
        yield harness


def _changes_port(session: Session) -> bool:
    return any(leg.sender is Side.SERVER and port_of(leg.src) != port_of(session.server) for leg in session.legs)


def last_words(process: Process) -> str:
    lines = process.output().splitlines()[-_LINES_SHOWN:]
    return "".join([". It wrote:", *(f"\n  | {line[:300]}" for line in lines)]) if lines else ""
