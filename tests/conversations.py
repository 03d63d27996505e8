"""Captures of several connections, written as scripts, and the sessions that fuzzproto makes of them."""

from pathlib import Path

from fuzzproto.api.inputs import InputOptions
from fuzzproto.api.seeds import load_chosen
from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.session.model import Side, TransportType, leaves

CLIENT, SERVER = "192.0.2.10", "192.0.2.20"


def to_server(port, source=40000, transport=TransportType.TCP):
    return transport, (CLIENT, source), (SERVER, port)


def to_client(port, source=40000, transport=TransportType.TCP):
    return transport, (SERVER, source), (CLIENT, port)


def capture(folder, *steps):
    """Each step is a connection, and bytes from its opener (>) or to it (<); or None, with which its opener ends it."""
    path = Path(folder, "capture.pcap")
    with path.open("wb") as stream:
        file, conversations = PcapFile(stream), {}
        for connection, said in steps:
            if connection not in conversations:
                conversations[connection] = PcapConversation(file, *connection)
            if said is None:
                conversations.pop(connection).close()
            elif said:
                conversations[connection].send(Side.CLIENT if said[:1] == b">" else Side.SERVER, said[1:])
    return str(path)


def sessions_in(folder, *steps, **options):
    return load_chosen(capture(folder, *steps), InputOptions(dissect=False, **options), print)


def outline(session):
    """Each leg as its direction, its channel, and its action or first word."""
    return [
        f"{'>' if leg.sender is Side.CLIENT else '<'}{leg.channel} {leg.action or leg.data.split()[0].decode('latin1')}"
        for leg in session.legs
    ]


def derived(session, kind):
    return [leaf.data for leg in session.legs for leaf in leaves(leg.tokens) if leaf.kind == kind]


def passive_upload(folder, announced=b"192,0,2,20"):
    control, data = to_server(21), to_server(50000, 40001)
    (session,) = sessions_in(
        folder,
        (control, b">PASV\r\n"),
        (control, b"<227 Passive (%s,195,80)\r\n" % announced),
        (data, b""),
        (control, b">STOR a\r\n"),
        (control, b"<150 go\r\n"),
        (data, b">one\r\ntwo\r\n"),
        (data, None),
        (control, b"<226 done\r\n"),
    )
    return session
