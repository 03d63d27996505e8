"""Records conversations, through a proxy or from an interface, until Ctrl-C."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from io import BytesIO
from pathlib import Path
from threading import Event as Flag
from typing import BinaryIO, Protocol

from fuzzproto.api.export import create_private
from fuzzproto.api.inputs import Conversation, InputOptions
from fuzzproto.api.seeds import sessions_of
from fuzzproto.capture.flow import address
from fuzzproto.capture.packets import Decoder
from fuzzproto.capture.read import read_capture
from fuzzproto.capture.sniff import sniffing
from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.model import Side, TransportType
from fuzzproto.transport import proxy
from fuzzproto.transport.base import Listener, Transport
from fuzzproto.transport.ip import IpTransport
from fuzzproto.transport.registry import parse_url

_CAPTURE_SUFFIXES = (".pcap", ".pcapng", ".cap")
_TICK = 0.1
_UNIX_PORT = 49151  # a pcap needs ports, and no dissector claims this one


class RecordingDisplay(Protocol):
    def ready(self, what: str) -> None: ...

    def passed(self, label: str, data: bytes) -> None: ...

    def note(self, text: str) -> None: ...


TrafficSource = Callable[[BinaryIO, Flag, RecordingDisplay], None]


def record(source: TrafficSource, out: Path, dissect: bool, display: RecordingDisplay) -> int:
    """Writes a pcap or a session file, by the name's ending. Returns the number of conversations."""
    is_capture = out.suffix.lower() in _CAPTURE_SUFFIXES
    with create_private(out) as file, _until_interrupted() as stop:
        memory = BytesIO()
        try:
            source(file if is_capture else memory, stop, display)
        except JobError:
            out.unlink()  # it could not start
            raise
        capture = read_capture(BytesIO(out.read_bytes() if is_capture else memory.getvalue()), str(out))
        for warning in capture.warnings:
            display.note(warning)
        if not capture.flows:
            out.unlink()
            raise JobError("no TCP or UDP data passed, so nothing was written; run the client while recording")
        if all(turn.sender is Side.CLIENT for flow in capture.flows for turn in flow.turns):
            display.note("the server never answered; unless it only listens, check that it runs, and record again")
        found = [Conversation(number, flow) for number, flow in enumerate(capture.flows, 1)]
        if len({item.service for item in found}) > 1:
            display.note("the recording holds several services; choose one with --port when you use it")
        if not is_capture:
            file.write(dump_sessions(sessions_of(found, found, InputOptions(dissect=dissect), display.note)).encode())
    return len(found)


@contextmanager
def _until_interrupted() -> Iterator[Flag]:
    stop = Flag()
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield stop


def from_interface(interface: str, bpf: str | None) -> TrafficSource:
    def run(stream: BinaryIO, stop: Flag, display: RecordingDisplay) -> None:
        with sniffing(interface, bpf) as sniffer:
            file, decoder, stopped = PcapFile(stream, sniffer.link_type), Decoder(), False
            display.ready(f"Sniffing on {interface}")
            while not stopped:
                stopped = stop.is_set()  # one more round, for what is still queued
                for frame in sniffer.frames(_TICK):
                    file.add(frame)
                    if (packet := decoder.decode(sniffer.link_type, frame, False)) and packet.payload:
                        display.passed(f"{address(packet.src)} -> {address(packet.dst)}", packet.payload)

    return run


def through_proxy(listen_url: str, settings: Settings, certificate: str | None) -> TrafficSource:
    """`certificate` is for the side toward the client."""
    own_settings = Settings(allow_public=True, cert=certificate)
    listen, target = parse_url(listen_url), parse_url(settings.target or "")
    if target.process_per_connection:
        raise JobError(f"record cannot start a program for {target}; run it behind socat or inetd, and give that URL")
    if certificate and not listen.is_encrypted:
        raise JobError("--listen-cert needs a tls:// URL in --listen")
    listen, target = listen.checked(own_settings, listening=True), target.checked(settings)
    if target.needs_port:
        raise JobError("record needs the real port of a running server in --target")
    if listen.datagrams != target.datagrams:
        raise JobError("udp:// can only be relayed to udp://; make --listen and --target agree")
    if _address_of(listen) == _address_of(target):
        raise JobError("--listen and --target are the same; listen on another port, and point the client there")

    def run(stream: BinaryIO, stop: Flag, display: RecordingDisplay) -> None:
        own = listen.for_launch(None)
        with closing(_private_listener(own, own_settings)) as listener:
            writer, stopped = _Writer(PcapFile(stream), target, display), False
            with closing(proxy.Proxy(listener, target, settings, writer.take)) as relay:
                display.ready(f"Relaying from {own} to {target}")
                while not stopped:
                    stopped = stop.is_set()  # one more round, for what is still queued
                    relay.turn(_TICK)

    return run


def _address_of(transport: Transport) -> object:
    return (transport.address, transport.port) if isinstance(transport, IpTransport) else transport


def _private_listener(transport: Transport, settings: Settings) -> Listener:
    """If it has a file, only we may connect to that."""
    mask = os.umask(0o177)
    try:
        return transport.listener(settings, None)
    finally:
        os.umask(mask)


class _Writer:
    """Shows the proxy's events, and writes them as if the client had talked to the server from loopback."""

    def __init__(self, file: PcapFile, target: Transport, display: RecordingDisplay) -> None:
        self._file, self._display = file, display
        self._transport = TransportType.UDP if target.datagrams else TransportType.TCP
        host = target.address.partition("%")[0] if isinstance(target, IpTransport) else "127.0.0.1"
        self._server = (host, target.port or _UNIX_PORT)
        self._open: dict[int, PcapConversation] = {}

    def take(self, event: proxy.ProxyEvent) -> None:
        number = event.connection
        if isinstance(event, proxy.Opened):
            client = ("::1" if ":" in self._server[0] else "127.0.0.1", event.client_port or 50_000 + number % 10_000)
            self._open[number] = PcapConversation(self._file, self._transport, client, self._server)
        elif isinstance(event, proxy.Closed):
            if event.problem:
                self._display.note(f"connection {number}: {event.problem}")
            if number in self._open:
                self._open.pop(number).close()
        elif number in self._open:
            self._open[number].send(event.sender, event.data)
            self._display.passed(f"{number} {'->' if event.sender is Side.CLIENT else '<-'}", event.data)
