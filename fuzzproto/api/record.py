"""Records conversations, through a proxy or from an interface, until Ctrl-C."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from threading import Event as Flag
from typing import BinaryIO, Protocol

from fuzzproto.api.export import create_private
from fuzzproto.api.inputs import Conversation, InputOptions
from fuzzproto.api.protocol_readers import check_decode_as
from fuzzproto.api.proxy_log import ProxyLog
from fuzzproto.api.related import Selection, all_ties, select
from fuzzproto.api.seeds import joined_sessions
from fuzzproto.capture.flow import address
from fuzzproto.capture.packets import Decoder, RawPacket
from fuzzproto.capture.read import read_capture
from fuzzproto.capture.sniff import sniffing
from fuzzproto.capture.write import PcapFile
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.model import Side, TransportType
from fuzzproto.transport.base import Transport
from fuzzproto.transport.ether import Ether
from fuzzproto.transport.ip import IpTransport
from fuzzproto.transport.proxy.relay import Proxy, ProxySide
from fuzzproto.transport.registry import parse_url

_CAPTURE_SUFFIXES = (".pcap", ".pcapng", ".cap")
_TICK = 0.1


class RecordingDisplay(Protocol):
    def ready(self, what: str) -> None: ...

    def passed(self, label: str, data: bytes) -> None: ...

    def note(self, text: str) -> None: ...


TrafficSource = Callable[[BinaryIO, Flag, RecordingDisplay], None]


def record(source: TrafficSource, out: Path, options: InputOptions, display: RecordingDisplay) -> int:
    """Writes a pcap or a session file, by the name's ending. Returns the number of conversations."""
    is_capture = out.suffix.lower() in _CAPTURE_SUFFIXES
    check_decode_as(options, (TransportType.TCP, TransportType.UDP))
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
            if not capture.packets:
                raise JobError("the recording was stopped before any traffic, so nothing was written")
            raise JobError("no data passed, so nothing was written; run the client while recording")
        if all(turn.sender is Side.CLIENT for flow in capture.flows for turn in flow.turns):
            display.note("the server never answered; unless it only listens, check that it runs, and record again")
        found = [Conversation(number, flow) for number, flow in enumerate(capture.flows, 1)]
        empty = [Conversation(number, flow) for number, flow in enumerate(capture.empty, len(found) + 1)]
        ties = all_ties(found + empty)
        services = [item for item in found if item.number not in ties.announced]
        has_one_service = len({item.service for item in services}) == 1
        if not has_one_service:
            display.note("the recording holds several services; choose one with --port when you use it")
        if not is_capture:
            whole = Selection(services, found + empty, ties, InputOptions())
            try:
                if has_one_service:
                    selection = select(whole.found, options, str(out), display.note)
                else:
                    selection = whole._replace(options=options)
                sessions = list(joined_sessions(selection, display.note))
            except JobError as error:  # a recording is worth more than its --decode-as
                display.note(str(error))
                sessions = list(joined_sessions(whole, display.note))
            file.write(dump_sessions(sessions).encode())
    return len(found)


@contextmanager
def _until_interrupted() -> Iterator[Flag]:
    stop = Flag()
    with ExitStack() as stack:
        for number in {signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:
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
                    decoded = decoder.decode_any(sniffer.link_type, frame, 0)
                    if (packet := decoded.packet if isinstance(decoded, RawPacket) else decoded) and packet.payload:
                        display.passed(f"{address(packet.src)} -> {address(packet.dst)}", packet.payload)

    return run


def through_proxy(listen_url: str, settings: Settings, certificate: str | None) -> TrafficSource:
    """`certificate` is for the side toward the client."""
    listen, target = parse_url(listen_url), parse_url(settings.target or "")
    own_settings = Settings(allow_public=True, cert=certificate, alpn=settings.alpn if listen.is_encrypted else None)
    if isinstance(target, Ether):
        raise JobError("raw frames cannot be relayed; record them with --interface NAME")
    if target.process_per_connection:
        raise JobError(f"record cannot start a program for {target}; run it behind socat or inetd, and give that URL")
    if listen.datagrams and certificate and not listen.is_encrypted:
        raise JobError("--listen-cert needs a tls:// or dtls:// URL in --listen, or a tcp:// one that switches to TLS")
    listen, target = _checked(listen, own_settings, listening=True), _checked(target, settings, listening=False)
    if target.needs_port:
        raise JobError("record needs the real port of a running server in --target")
    if listen.datagrams != target.datagrams:
        raise JobError("udp:// and dtls:// cannot be relayed to a stream; make --listen and --target agree")
    if _address_of(listen) == _address_of(target):
        raise JobError("--listen and --target are the same; listen on another port, and point the client there")

    def run(stream: BinaryIO, stop: Flag, display: RecordingDisplay) -> None:
        own = listen.for_launch(None)
        writer, stopped = ProxyLog(PcapFile(stream), target, display.passed, display.note), False
        with closing(Proxy(ProxySide(own, own_settings), ProxySide(target, settings), writer.take)) as relay:
            display.ready(f"Relaying from {own} to {target}")
            while not stopped:
                stopped = stop.is_set()  # one more round, for what is still queued
                relay.turn(_TICK)

    return run


def _checked(transport: Transport, settings: Settings, listening: bool) -> Transport:
    """Any stream may switch to TLS, so its settings are not refused there."""
    is_plain_stream = not (transport.is_encrypted or transport.datagrams)
    return transport.checked(
        replace(settings, sni=None, alpn=None, cert=None, key=None) if is_plain_stream else settings, listening
    )


def _address_of(transport: Transport) -> object:
    return (transport.address, transport.port) if isinstance(transport, IpTransport) else transport
