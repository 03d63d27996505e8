"""The traffic of a finding's last replay, as a capture."""

from io import BytesIO

from fuzzproto.capture.write import PcapConversation, PcapFile, RawPcapConversation, link_type_of
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.session.model import ChannelAction, Side, TransportType, port_of
from fuzzproto.store.records import Run
from fuzzproto.triage.finding import FindingRecord

_HOST = "127.0.0.1"
_UNKNOWN_PORT = 49151


def pcap(finding: FindingRecord, run: Run) -> bytes:
    """The server's port is that of the recording, because by that Wireshark picks its dissector."""
    stream, session = BytesIO(), run.sessions[finding.blamed.session]
    if session.transport.is_raw:
        frames = RawPcapConversation(PcapFile(stream, link_type_of(session.transport)), session.client, session.server)
        for packet in (packet for packet in finding.packets if packet.data):
            frames.send(packet.sender, packet.data)
        return stream.getvalue()
    file, recorded = PcapFile(stream), port_of(session.server)
    is_port = recorded.isascii() and recorded.isdigit() and int(recorded) < 1 << 16
    server_port = int(recorded) if is_port else _UNKNOWN_PORT
    last = {packet.connection: at for at, packet in enumerate(finding.packets)}
    opened: dict[int, tuple[PcapConversation, Side]] = {}  # each with the side that opened it
    for at, packet in enumerate(finding.packets):
        number, action = packet.connection, packet.event.action if packet.event else None
        if number not in opened:
            opened[number] = _open(file, packet, server_port, run.setup.datagrams), packet.sender
        conversation, opener = opened[number]
        sender = Side.CLIENT if packet.sender is opener else Side.SERVER
        if action is ChannelAction.CLOSE:
            conversation.end(sender)
        elif action is ChannelAction.START_TLS:
            conversation.start_tls()
        elif packet.data:
            conversation.send(sender, packet.data)
        if at == last[number]:
            conversation.close()
    return stream.getvalue()


def _open(file: PcapFile, opening: TranscriptEntry, server_port: int, datagrams: bool) -> PcapConversation:
    if opening.event:
        server_port, datagrams = opening.event.port or server_port, opening.event.datagrams
    transport = TransportType.UDP if datagrams else TransportType.TCP
    return PcapConversation(file, transport, (_HOST, 50_000 + opening.connection % 15_000), (_HOST, server_port))
