"""The traffic of a finding's last replay, as a capture."""

from io import BytesIO

from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.session.model import TransportType, port_of
from fuzzproto.store.records import Run
from fuzzproto.triage.finding import FindingRecord

_HOST = "127.0.0.1"
_UNKNOWN_PORT = 49151


def pcap(finding: FindingRecord, run: Run) -> bytes:
    """The server's port is that of the recording, because by that Wireshark picks its dissector."""
    stream = BytesIO()
    file, transport = PcapFile(stream), TransportType.UDP if run.setup.datagrams else TransportType.TCP
    port = port_of(run.sessions[finding.blamed.session].server)
    server = (_HOST, int(port) if port.isascii() and port.isdigit() and int(port) < 1 << 16 else _UNKNOWN_PORT)
    last = {packet.connection: at for at, packet in enumerate(finding.packets)}
    conversations: dict[int, PcapConversation] = {}
    for at, (number, sender, data) in enumerate(finding.packets):
        if number in conversations:
            conversations[number].send(sender, data)
        else:
            conversations[number] = PcapConversation(file, transport, (_HOST, 50_000 + number % 15_000), server)
        if at == last[number]:
            conversations[number].close()
    return stream.getvalue()
