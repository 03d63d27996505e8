"""Shows the proxy's events, and writes them as a capture, as if the client had talked to the server from loopback."""

from collections.abc import Callable

from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.session.model import Side, TransportType
from fuzzproto.transport.base import Transport
from fuzzproto.transport.ip import IpTransport
from fuzzproto.transport.proxy.events import Closed, InputEnded, Opened, Passed, ProxyEvent, StartedTls

_UNIX_PORT = 49151  # a pcap needs ports, and no dissector claims this one


class ProxyLog:
    def __init__(
        self, file: PcapFile, target: Transport, show: Callable[[str, bytes], None], note: Callable[[str], None]
    ) -> None:
        self._file, self._show, self._note = file, show, note
        server = target.address.partition("%")[0] if isinstance(target, IpTransport) else "127.0.0.1"
        self._hosts = {Side.SERVER: server, Side.CLIENT: "::1" if ":" in server else "127.0.0.1"}
        self._server_port = target.port or _UNIX_PORT
        self._open: dict[int, tuple[PcapConversation, Side]] = {}  # each with the side that has opened it

    def take(self, event: ProxyEvent) -> None:
        number = event.connection
        if isinstance(event, Opened):
            self._open[number] = self._conversation(event), event.opener
        if isinstance(event, Closed) and event.problem:
            self._note(f"connection {number}: {event.problem}")
        if number not in self._open:
            return
        conversation, opener = self._open[number]
        match event:
            case Passed(_, sender, data):
                conversation.send(Side.CLIENT if sender is opener else Side.SERVER, data)
                self._show(f"{number} {'->' if sender is Side.CLIENT else '<-'}", data)
            case StartedTls(_, alpn):
                conversation.start_tls(alpn)
            case InputEnded(_, sender):
                conversation.end(Side.CLIENT if sender is opener else Side.SERVER)
            case Closed():
                conversation.close()
                del self._open[number]

    def _conversation(self, opened: Opened) -> PcapConversation:
        source = (self._hosts[opened.opener], opened.source_port or 50_000 + opened.connection % 10_000)
        destination = (self._hosts[opened.opener.other], opened.announced_port or self._server_port)
        return PcapConversation(
            self._file, TransportType.UDP if opened.datagrams else TransportType.TCP, source, destination
        )
