"""Records conversations, through a proxy or from an interface, until Ctrl-C."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from threading import Event as Flag
from typing import BinaryIO, Protocol

from fuzzproto.api.export import create_private
from fuzzproto.api.inputs import Choice, Conversation
from fuzzproto.api.options import TargetOptions
from fuzzproto.api.seeds import sessions_of
from fuzzproto.api.targets import tls_settings
from fuzzproto.capture.flow import address
from fuzzproto.capture.packets import Decoder
from fuzzproto.capture.read import read_capture
from fuzzproto.capture.sniff import sniffing
from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.errors import JobError
from fuzzproto.replay import proxy
from fuzzproto.replay.driver import new_reactor
from fuzzproto.replay.endpoint import Endpoint, parse_url, resolve
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.model import Side, TransportType

_CAPTURE_SUFFIXES = (".pcap", ".pcapng", ".cap")
_TICK = 0.1
_UNIX_PORT = 49151  # a pcap needs ports, and no dissector claims this one


class Listener(Protocol):
    def ready(self, what: str) -> None: ...

    def passed(self, label: str, data: bytes) -> None: ...

    def note(self, text: str) -> None: ...


Source = Callable[[BinaryIO, Flag, Listener], None]


def record(source: Source, out: Path, dissect: bool, listener: Listener) -> int:
    """Writes a pcap or a session file, by the name's ending. Returns the number of conversations."""
    is_capture = out.suffix.lower() in _CAPTURE_SUFFIXES
    with create_private(out) as file, _until_interrupted() as stop:
        memory = BytesIO()
        try:
            source(file if is_capture else memory, stop, listener)
        except JobError:
            out.unlink()  # it could not start
            raise
        capture = read_capture(BytesIO(out.read_bytes() if is_capture else memory.getvalue()), str(out))
        for warning in capture.warnings:
            listener.note(warning)
        if not capture.flows:
            out.unlink()
            raise JobError("no TCP or UDP data passed, so nothing was written; run the client while recording")
        if all(turn.sender is Side.CLIENT for flow in capture.flows for turn in flow.turns):
            listener.note("the server never answered; unless it only listens, check that it runs, and record again")
        found = [Conversation(number, flow) for number, flow in enumerate(capture.flows, 1)]
        if len({item.service for item in found}) > 1:
            listener.note("the recording holds several services; choose one with --port when you use it")
        if not is_capture:
            file.write(dump_sessions(sessions_of(found, found, Choice(dissect=dissect), listener.note)).encode())
    return len(found)


@contextmanager
def _until_interrupted() -> Iterator[Flag]:
    stop = Flag()
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield stop


def from_interface(interface: str, bpf: str | None) -> Source:
    def run(stream: BinaryIO, stop: Flag, listener: Listener) -> None:
        with sniffing(interface, bpf) as sniffer:
            file, decoder, stopped = PcapFile(stream, sniffer.link_type), Decoder(), False
            listener.ready(f"Sniffing on {interface}")
            while not stopped:
                stopped = stop.is_set()  # one more round, for what is still queued
                for frame in sniffer.frames(_TICK):
                    file.add(frame)
                    if (packet := decoder.decode(sniffer.link_type, frame, False)) and packet.payload:
                        listener.passed(f"{address(packet.src)} -> {address(packet.dst)}", packet.payload)

    return run


def through_proxy(listen_url: str, options: TargetOptions, certificate: str | None) -> Source:
    listen = resolve(parse_url(listen_url), allow_public=True, listening=True)
    target = resolve(parse_url(options.target or ""), options.allow_public)
    if target.scheme != "unix" and target.port is None:
        raise JobError("record needs the real port of a running server in --target")
    if listen.datagrams != target.datagrams:
        raise JobError("udp:// can only be relayed to udp://; make --listen and --target agree")
    if replace(listen, scheme=target.scheme, host=target.host) == target and (
        listen.port or listen.host == target.host
    ):
        raise JobError("--listen and --target are the same; listen on another port, and point the client there")
    if certificate and listen.scheme != "tls":
        raise JobError("--listen-cert needs a tls:// URL in --listen")
    events: list[proxy.Event] = []
    route = _with_tls(proxy.Route(new_reactor(), target, events.append), listen, options, certificate)

    def run(stream: BinaryIO, stop: Flag, listener: Listener) -> None:
        with proxy.listening(listen, route) as port:
            writer, stopped = _Writer(PcapFile(stream), target, listener), False
            listener.ready(f"Relaying from {replace(listen, port=port)} to {target}")
            while not stopped:
                stopped, due = stop.is_set(), route.reactor.timeout()
                route.reactor.iterate(_TICK if due is None else min(due, _TICK))
                for event in events:
                    writer.take(event)
                events.clear()

    return run


def _with_tls(route: proxy.Route, listen: Endpoint, options: TargetOptions, certificate: str | None) -> proxy.Route:
    settings = tls_settings(options, route.target)
    if "tls" not in (listen.scheme, route.target.scheme):
        return route
    from fuzzproto.replay import proxy_tls  # OpenSSL takes a while to import

    if listen.scheme == "tls":
        route = route._replace(wrap_listener=proxy_tls.toward_client(route.reactor, certificate))
    if route.target.scheme == "tls":
        route = route._replace(wrap_target=proxy_tls.toward_server(route.reactor, settings, route.target.host))
    return route


class _Writer:
    """Shows the proxy's events, and writes them as if the client had talked to the server from loopback."""

    def __init__(self, file: PcapFile, target: Endpoint, listener: Listener) -> None:
        self._file, self._listener = file, listener
        self._transport = TransportType.UDP if target.datagrams else TransportType.TCP
        self._server = (target.address.partition("%")[0] or "127.0.0.1", target.port or _UNIX_PORT)
        self._open: dict[int, PcapConversation] = {}

    def take(self, event: proxy.Event) -> None:
        number = event.connection
        if isinstance(event, proxy.Opened):
            client = ("::1" if ":" in self._server[0] else "127.0.0.1", event.client_port or 50_000 + number % 10_000)
            self._open[number] = PcapConversation(self._file, self._transport, client, self._server)
        elif isinstance(event, proxy.Closed):
            if event.problem:
                self._listener.note(f"connection {number}: {event.problem}")
            if number in self._open:
                self._open.pop(number).close()
        elif number in self._open:
            self._open[number].send(event.sender, event.data)
            self._listener.passed(f"{number} {'->' if event.sender is Side.CLIENT else '<-'}", event.data)
