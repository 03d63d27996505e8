"""A recording and its server, ready to play."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace

from fuzzproto.execute.instruments import Instruments
from fuzzproto.execute.journal import Journal
from fuzzproto.execute.rig import Rig, open_journal
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.process import veth
from fuzzproto.process.isolation import isolate
from fuzzproto.process.server import ServerProcess
from fuzzproto.process.target import Target
from fuzzproto.replay.driver import Driver, Played, new_reactor
from fuzzproto.replay.endpoint import Endpoint
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import Player
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.wire import Dialer
from fuzzproto.session.case import Moves
from fuzzproto.session.model import Session, Side, port_of


class Harness(Rig):
    def __init__(
        self,
        recording: Recording,
        settings: TargetSettings,
        driver: Driver,
        process: Target | None,
        instruments: Instruments,
        journal: Journal,
        note: Callable[[str], None],
    ) -> None:
        super().__init__(recording, settings, process, instruments, journal, note)
        self.program = process if isinstance(process, ServerProcess) else None  # when it runs on this machine
        self._driver = driver
        self._hold = False

    @property
    def endpoint(self) -> Endpoint:
        return self._driver.dialer.endpoint

    def play(
        self,
        session: int,
        connections: Sequence[Moves],
        timing: Timing,
        watch: bool = False,
        thorough: bool = False,
        seed: int | None = None,
    ) -> tuple[Player, Played]:
        """Returns the first connection's player."""
        self.pace()
        players = [self.player(session, moves, self.chain(seed, at), thorough) for at, moves in enumerate(connections)]
        return players[0], self.drive(players, timing, watch)

    def player(self, session: int, moves: Moves, chain: PluginPipeline | None, thorough: bool = False) -> Player:
        return Player(self.recording.script(session, moves, chain), thorough, self.tap())

    def drive(self, players: Sequence[Player], timing: Timing, watch: bool) -> Played:
        return self._driver.play(players, timing, self.program.silent if watch and self.program else None)

    def launch(self, hold: bool | None = None, keep_output: bool = False) -> None:
        assert self.process
        self.journal.tail()
        self._hold = self._hold if hold is None else hold
        port = self.process.launch(self.settings.endpoint, self._hold)
        self._driver.dialer.aim(replace(self.settings.endpoint, port=port))
        self.process.usage()
        self.journal.skip(keep_earlier=keep_output)


@contextmanager
def open_harness(
    sessions: Sequence[Session], settings: TargetSettings, note: Callable[[str], None]
) -> Iterator[Harness]:
    if settings.isolate:
        isolate(as_root=settings.cable)
    recording = Recording(sessions, Side.CLIENT, settings.endpoint.datagrams)
    is_broadcast = bool(settings.model and settings.extensions.model(settings.model).client_port)
    dialer = Dialer(settings.endpoint, settings.dial, roaming=is_broadcast or any(map(_changes_port, sessions)))
    with ExitStack() as stack:
        instruments, is_ours = Instruments(settings), settings.command or settings.agent
        process = stack.enter_context(_target(settings, instruments, note)) if is_ours else None
        if settings.cable and isinstance(process, ServerProcess):
            veth.lay_cable(process.supervisor, we_serve=False)
        journal = open_journal(stack, settings, process, note)
        harness = Harness(recording, settings, Driver(dialer, new_reactor()), process, instruments, journal, note)
        if process:
            harness.launch()
        yield harness


def _target(
    settings: TargetSettings, instruments: Instruments, note: Callable[[str], None]
) -> AbstractContextManager[Target]:
    if settings.agent:
        from fuzzproto.process.agent.client import RemoteTarget  # cryptography takes a while to import

        return RemoteTarget(settings.agent.endpoint, settings.agent.secret, note)
    return ServerProcess(
        settings.command, settings.trace, note, veth.THEIR_END if settings.cable else None, instruments.probes
    )


def _changes_port(session: Session) -> bool:
    return any(leg.sender is Side.SERVER and port_of(leg.src) != port_of(session.server) for leg in session.legs)
