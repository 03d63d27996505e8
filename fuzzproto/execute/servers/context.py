"""A server under test, and the way to play conversations against it."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple, cast

from fuzzproto.config.values import split_command
from fuzzproto.execute.context import TargetContext
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.process.sandbox.markers import MarkerWatch
from fuzzproto.process.server import ServerProcess
from fuzzproto.process.target import Target
from fuzzproto.process.user_commands import Finished, run_command
from fuzzproto.replay.channel_player import ChannelPlayer
from fuzzproto.replay.player import Player
from fuzzproto.replay.recording import RecordedScript, Recording, RenderListener
from fuzzproto.replay.transcript import TranscriptWriter
from fuzzproto.session.case import Case
from fuzzproto.session.model import Session
from fuzzproto.transport.base import Transport
from fuzzproto.transport.channels.access import ChannelAccess
from fuzzproto.transport.channels.channel_set import ChannelSet
from fuzzproto.transport.channels.connection import ChannelConnection
from fuzzproto.transport.driver import Driver, DriverReport, IsIdle
from fuzzproto.transport.player_connection import PlayerConnection, Timing
from fuzzproto.transport.pump import Pump

_HEALTH_SECONDS = 30.0
_START_UP_PAUSE = 0.2  # seconds; less than the shortest stall


class PlayOptions(NamedTuple):
    timing: Timing
    idle_means_silence: bool = False
    thorough: bool = False  # see `Player`


class ServerContext(TargetContext):
    def __init__(
        self, config: TargetConfig, sessions: Sequence[Session], note: Callable[[str], None], resources: ExitStack
    ) -> None:
        super().__init__(config, sessions, note, resources)
        self.local_process = self.process if isinstance(self.process, ServerProcess) else None
        self._driver = Driver(Pump())
        self._hold = self._is_quicker = False
        self.connections = 0  # since the last launch
        self.needs_launch = False  # the process is of no use for another conversation
        self.launch_seconds = 0.0  # that the last restart took
        self.markers = resources.enter_context(closing(MarkerWatch())) if self.settings.sandbox else None
        if self.process:
            self.transport = self.process.launch(config.transport, hold=False)
            self._watch_markers()
            self.process.usage()
            self.output.skip()
        self._sessions = sessions
        self.use(self.transport)

    def use(self, transport: Transport) -> None:
        """From now on, conversations go this way."""
        quicker = transport.quicker_connector(self.settings) if self._is_quicker else None
        self.transport, self._connect = transport, quicker or transport.connector(self.settings)
        self._access = ChannelAccess(transport, self.settings, self._sessions, self._connect)

    def choose_handshake(self, is_quicker: bool) -> None:
        """The choice holds for later transports too."""
        self._is_quicker = is_quicker
        self.use(self.transport)

    def launch(self, hold: bool | None = None, keep_output: bool = False) -> None:
        """Starts the target afresh, held for a debugger as it last was unless `hold` says otherwise."""
        assert self.process
        self.output.read()
        self._hold = self._hold if hold is None else hold
        started = time.monotonic()
        launched = self.process.launch(self.config.transport, self._hold)
        self.launch_seconds = time.monotonic() - started
        self._watch_markers()
        if launched != self.transport:
            self.use(launched)
        self.process.usage()
        self.output.skip(keep_earlier=keep_output)
        self.needs_launch, self.connections = False, 0

    def _watch_markers(self) -> None:
        if self.markers and self.local_process:
            self.markers.follow(self.local_process.supervisor)

    def retire_process(self) -> None:
        """The next conversation is to get a new one, if we start the target."""
        self.needs_launch = self.process is not None

    def players_for(
        self,
        recording: Recording,
        case: Case,
        thorough: bool = False,
        transcript: TranscriptWriter | None = None,
        on_render: RenderListener | None = None,
    ) -> list[Player]:
        """One for each connection of the case that the transport has room for."""
        connections = (case.moves,) if self.transport.is_exclusive else case.connections
        players: list[Player] = []
        for number, moves in enumerate(connections):
            script = recording.script(case.session, moves, self.new_pipeline(case.seed, number), on_render)
            if recording.uses_channels:
                players.append(ChannelPlayer(script, thorough, transcript))
            else:
                players.append(Player(script, thorough, transcript.new_connection() if transcript else None))
        return players

    def player_for(self, recording: Recording, case: Case) -> tuple[Player, RecordedScript]:
        """For the case's main connection. The script has no moves yet."""
        script = recording.script(case.session, (), self.new_pipeline(case.seed))
        return ChannelPlayer(script) if recording.uses_channels else Player(script), script

    def drive(
        self,
        players: Sequence[Player],
        timing: Timing,
        idle_means_silence: bool,
        is_starting: bool = False,
        keep: bool = False,
    ) -> DriverReport:
        """`is_starting` says that the target is fresh, and that the first player opens with what it always answers.

        With `keep`, the first player's connection stays open if it can.
        """
        self.pace()
        self.connections += len(players)
        self.needs_launch = self.needs_launch or self.transport.process_per_connection
        is_idle = self.local_process.silent if idle_means_silence and self.local_process else None
        if is_idle and is_starting and not self.transport.process_per_connection:
            is_idle = self._once_started(is_idle, players[0])
        if isinstance(players[0], ChannelPlayer):
            channel_players = cast(Sequence[ChannelPlayer], players)
            connections = [ChannelConnection(ChannelSet(self._access, each), each, timing) for each in channel_players]
            return self._driver.run(connections, is_idle, keep=keep)
        return self._driver.play([(player, self._connect) for player in players], timing, is_idle, keep)

    def drive_on(self, connection: PlayerConnection, idle_means_silence: bool) -> DriverReport:
        """For one that was kept."""
        is_idle = self.local_process.silent if idle_means_silence and self.local_process else None
        return self._driver.run([connection], is_idle, keep=True)

    def _once_started(self, is_idle: IsIdle, player: Player) -> IsIdle:
        """A server may listen, and then sleep for a moment before it serves."""
        process, started_by = self.process, time.monotonic() + _START_UP_PAUSE
        assert process
        return lambda: is_idle() and bool(player.has_heard or time.monotonic() > started_by or process.exit_status())

    def play(self, recording: Recording, case: Case, options: PlayOptions) -> tuple[Player, DriverReport]:
        """Returns the player of the main connection."""
        players = self.players_for(recording, case, options.thorough)
        return players[0], self.drive(players, options.timing, options.idle_means_silence)

    def run_health_command(self) -> Finished:
        command = split_command(self.settings.health, "--health")
        return run_command(command, "--health", _HEALTH_SECONDS) if command else Finished("", "")

    def _open_process(self, interface: str | None, resources: ExitStack) -> Target | None:
        settings, agent = self.settings, self.config.agent
        if agent:
            from fuzzproto.process.agent.client import RemoteTarget  # cryptography takes a while to import

            return resources.enter_context(RemoteTarget(agent.transport, agent.secret, self.note))
        if not settings.command:
            return None
        process = ServerProcess(settings.command, not settings.no_trace, self.note, interface, self.observers.probes)
        return resources.enter_context(process)
