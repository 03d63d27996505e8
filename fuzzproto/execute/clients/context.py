"""A client under test: our listener with its connections, and the client's process if we start it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from fuzzproto.config.values import beacon_port
from fuzzproto.execute.clients.evidence import Evidence
from fuzzproto.execute.context import TargetContext
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.process.client import ClientProcess
from fuzzproto.replay.answering import AnsweringScript, Responder
from fuzzproto.replay.channel_player import ChannelPlayer
from fuzzproto.replay.player import Player
from fuzzproto.replay.transcript import TranscriptWriter
from fuzzproto.session.model import Session
from fuzzproto.transport.base import OUR_VETH_END, PeerAddress, Stream
from fuzzproto.transport.channels.access import ChannelAccess
from fuzzproto.transport.channels.channel_set import ChannelSet
from fuzzproto.transport.channels.connection import ChannelConnection
from fuzzproto.transport.ip import IpTransport
from fuzzproto.transport.player_connection import PlayerConnection, Timing
from fuzzproto.transport.pump import Pump
from fuzzproto.transport.udp import Udp

# Says how to answer a client that has just come from this address.
Welcome = Callable[[PeerAddress], tuple[AnsweringScript, TranscriptWriter | None]]


class ClientContext(TargetContext):
    process: ClientProcess | None

    def __init__(
        self, config: TargetConfig, sessions: Sequence[Session], note: Callable[[str], None], resources: ExitStack
    ) -> None:
        super().__init__(config, sessions, note, resources)
        self.model = config.extensions.model(config.model) if config.model else None
        self.transport = config.transport.for_launch(None)
        self._access = ChannelAccess(self.transport, self.settings, sessions)
        self._own_network = self.transport.own_network(self.settings)
        self._pump = Pump[PlayerConnection]()
        self._pump.listen(resources.enter_context(closing(self.transport.listener(self.settings, self.model))))
        if self.process:
            self._pump.wake_on(self.process.events)
        beacons = None
        if self.settings.beacon:
            address = self.transport.address if isinstance(self.transport, IpTransport) else "127.0.0.1"
            interface = OUR_VETH_END if self.transport.veth else self.settings.interface
            beacons = Udp(address, beacon_port(self.settings.beacon), address).listening_socket(interface)
            resources.enter_context(beacons)
        self.evidence = Evidence(self.settings, beacons)
        self.tls_problem = ""  # with the last handshake that failed

    @property
    def connections(self) -> list[PlayerConnection]:
        return self._pump.connections

    def responder(self, profile: Profile) -> Responder:
        return Responder(profile.recording, self.model, self._own_network, profile.unasked)

    def launch(self, hold: bool) -> None:
        assert self.process
        self.process.stop()
        self.drop_clients()
        self.evidence.forget()
        self.output.skip()
        self.observers.begin()
        self.process.launch(self.transport, hold)

    def answer(self, welcome: Welcome, timing: Timing, wait: float) -> bool:
        """Waits that long at most, and does what can be done. Returns whether there was anything."""

        def accept(stream: Stream, peer: PeerAddress) -> None:
            script, transcript = welcome(peer)
            if script.renderer.recording.uses_channels:
                player = ChannelPlayer(script, transcript=transcript)
                self._pump.add(ChannelConnection(ChannelSet(self._access, player, (stream, peer)), player, timing))
            else:
                tap = transcript.new_connection() if transcript else None
                self._pump.add(PlayerConnection(stream, Player(script, tap=tap), timing))

        has_acted = self._pump.turn(wait, accept)
        self._close_finished()
        return has_acted

    def silence(self, connections: Sequence[PlayerConnection]) -> None:
        """Nothing more is coming from these for now."""
        for connection in connections:
            connection.silence(self._pump.clock())
        self._close_finished()

    def hang_up(self) -> None:
        for connection in self.connections:
            connection.abandon()
        self._close_finished()

    def drop_clients(self) -> None:
        """Also drops whatever a client that is gone has left in the listener's queue."""
        self.hang_up()
        self._pump.discard_waiting_clients()

    def has_waiting_client(self, wait: float) -> bool:
        return self._pump.has_waiting_client(wait)

    def _close_finished(self) -> None:
        for connection in self._pump.close_finished():
            if connection.layer_problem and not (connection.layer and connection.layer.established):
                self.tls_problem = connection.layer_problem

    def _open_process(self, interface: str | None, resources: ExitStack) -> ClientProcess | None:
        settings = self.settings
        if not settings.command:
            return None
        process = ClientProcess(settings.command, not settings.no_trace, interface, self.note, self.observers.probes)
        return resources.enter_context(process)
