"""An answering machine on its socket, and the client that we start, if we do."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fuzzproto.execute.clients.evidence import Evidence
from fuzzproto.execute.instruments import Instruments
from fuzzproto.execute.journal import Journal
from fuzzproto.execute.rig import Rig, open_journal
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.extend.model import Model
from fuzzproto.process import veth
from fuzzproto.process.client import ClientProcess
from fuzzproto.process.isolation import isolate
from fuzzproto.process.ports import free_port, own_network
from fuzzproto.replay.answering import Machine
from fuzzproto.replay.driver import new_reactor
from fuzzproto.replay.endpoint import Endpoint
from fuzzproto.replay.host import Host
from fuzzproto.replay.listener import Listener, bound
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.tls import TlsServer
from fuzzproto.session.model import Session, Side


class Stand(Rig):
    def __init__(
        self,
        machine: Machine,
        settings: TargetSettings,
        host: Host,
        client: ClientProcess | None,
        instruments: Instruments,
        journal: Journal,
        evidence: Evidence,
        note: Callable[[str], None],
    ) -> None:
        super().__init__(machine.recording, settings, client, instruments, journal, note)
        self.machine, self.host, self.client, self.evidence = machine, host, client, evidence
        self.hold = False

    @property
    def endpoint(self) -> Endpoint:
        return self.settings.endpoint

    def launch(self, hold: bool | None = None, keep_output: bool = False) -> None:
        assert self.client
        self.client.stop()
        self.host.turn_away()
        self.evidence.forget()
        self.journal.skip()
        self.instruments.begin()
        self.client.launch(self.endpoint, self.hold)

    def take_sessions(self, sessions: Sequence[Session]) -> None:
        self.recording = Recording(sessions, Side.SERVER, self.endpoint.datagrams)
        unasked, self.machine = self.machine.unasked, Machine(self.recording, self.machine.model, self.machine.own)
        self.machine.unasked = unasked


@contextmanager
def open_stand(sessions: Sequence[Session], settings: TargetSettings, note: Callable[[str], None]) -> Iterator[Stand]:
    model = settings.extensions.model(settings.model) if settings.model else None
    if settings.isolate:
        isolate(as_root=settings.cable)
    with ExitStack() as stack:
        client, instruments = None, Instruments(settings)
        if settings.command:
            their_end = veth.THEIR_END if settings.cable else None
            client = stack.enter_context(
                ClientProcess(settings.command, settings.trace, their_end, note, instruments.probes)
            )
            if settings.cable:
                veth.lay_cable(client.supervisor, we_serve=True)
        endpoint, interface = settings.endpoint, veth.OUR_END if settings.cable else settings.interface
        if endpoint.scheme != "unix" and endpoint.port is None:
            endpoint = replace(endpoint, port=free_port(endpoint, None))
        machine = Machine(Recording(sessions, Side.SERVER, endpoint.datagrams), model, own_network(endpoint, interface))
        tls = TlsServer(settings.dial.tls) if endpoint.scheme == "tls" else None
        listener = Listener(endpoint, interface, tls, partial(_transaction, model, settings.clients))
        stack.enter_context(listener.sock)
        if endpoint.scheme == "unix":
            stack.callback(Path(endpoint.host).unlink, missing_ok=True)
        host, beacons = Host(listener, new_reactor()), None
        if port := settings.evidence.beacon:
            address = endpoint.address or "127.0.0.1"
            beacons = stack.enter_context(bound(Endpoint("udp", address, port, address, True), interface))
        if client:
            host.wake_on(client.events)
        journal, evidence = open_journal(stack, settings, client, note), Evidence(settings.evidence, beacons)
        yield Stand(machine, replace(settings, endpoint=endpoint), host, client, instruments, journal, evidence, note)


def _transaction(model: Model | None, clients: Sequence[bytes], datagram: bytes, sender: Any) -> Hashable | None:
    if model is None:
        return (sender,)
    if clients and model.hardware_address(datagram) not in clients:
        return None
    return (model.key(datagram), model.hardware_address(datagram)) if model.key(datagram) else (sender,)
