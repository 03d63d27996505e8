"""A recording and its target, ready to play."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from fuzzproto.errors import JobError
from fuzzproto.execute.journal import Journal
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.replay.driver import Driver, Played, new_reactor
from fuzzproto.replay.endpoint import Endpoint
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import Player
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.transcript import Transcript
from fuzzproto.replay.wire import Dialer
from fuzzproto.session.case import Connection
from fuzzproto.session.model import Session, Side, port_of
from fuzzproto.target.commands import Finished, run_command
from fuzzproto.target.isolation import isolate
from fuzzproto.target.log import Log
from fuzzproto.target.observed import Target
from fuzzproto.target.program import Program, last_words

LONGEST_OUTAGE = 300.0
_HEALTH_SECONDS = 30.0


class Harness:
    def __init__(
        self,
        recording: Recording,
        settings: TargetSettings,
        driver: Driver,
        process: Target | None,
        journal: Journal,
        note: Callable[[str], None],
    ) -> None:
        self.recording, self.settings, self.journal, self.note = recording, settings, journal, note
        self.process = process
        self.program = process if isinstance(process, Program) else None  # when it runs on this machine
        self.transcript: Transcript | None = None  # while set, it gets all that is played
        self._driver = driver
        self._next_turn = 0.0
        self._hold = False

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
        players = [self.player(session, moves, thorough) for moves in connections]
        return players[0], self.drive(players, timing, watch)

    def player(self, session: int, moves: Connection, thorough: bool = False) -> Player:
        tap = partial(self.transcript.add, self.transcript.open()) if self.transcript else None
        return Player(self.recording.script(session, moves), thorough, tap)

    def drive(self, players: Sequence[Player], timing: Timing, watch: bool) -> Played:
        return self._driver.play(players, timing, self.program.silent if watch and self.program else None)

    def launch(self, hold: bool | None = None, keep_output: bool = False) -> None:
        """Starts the target afresh, held for a debugger as it last was unless `hold` says otherwise."""
        assert self.process
        self.journal.tail()
        self._hold = self._hold if hold is None else hold
        port = self.process.launch(self.settings.endpoint, self._hold)
        self._driver.dialer.aim(replace(self.settings.endpoint, port=port))
        self.process.usage()
        self.journal.skip(keep_earlier=keep_output)

    def restart_device(self) -> None:
        if command := self.settings.watch.restart:
            problem, output = run_command(command, "--restart", LONGEST_OUTAGE)
            if problem:
                raise JobError(f"the restart command {problem}; check --restart{last_words(output)}")

    def check_health(self) -> Finished:
        command = self.settings.watch.health
        return run_command(command, "--health", _HEALTH_SECONDS) if command else Finished("", "")

    def last_words(self) -> str:
        return last_words(self.journal.tail())


@contextmanager
def open_harness(
    sessions: Sequence[Session], settings: TargetSettings, note: Callable[[str], None]
) -> Iterator[Harness]:
    if settings.isolate:
        isolate()
    recording = Recording(sessions, Side.CLIENT, settings.endpoint.datagrams)
    dialer = Dialer(settings.endpoint, settings.dial, roaming=any(map(_changes_port, sessions)))
    with ExitStack() as stack:
        log = stack.enter_context(Log(settings.watch.log)) if settings.watch.log else None
        process = stack.enter_context(_target(settings, note)) if settings.command or settings.agent else None
        journal = Journal(process, log, settings.watch.pattern)
        harness = Harness(recording, settings, Driver(dialer, new_reactor()), process, journal, note)
        if process:
            harness.launch()
        if log and not log.exists:
            note(f"{settings.watch.log} does not exist; it is followed as soon as it does")
        yield harness


def _target(settings: TargetSettings, note: Callable[[str], None]) -> AbstractContextManager[Target]:
    if settings.agent:
        from fuzzproto.target.agent.client import RemoteTarget  # cryptography takes a while to import

        return RemoteTarget(settings.agent.endpoint, settings.agent.secret, note)
    return Program(settings.command, settings.trace, note)


def _changes_port(session: Session) -> bool:
    return any(leg.sender is Side.SERVER and port_of(leg.src) != port_of(session.server) for leg in session.legs)
