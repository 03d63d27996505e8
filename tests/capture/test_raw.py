from io import BytesIO
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    ICMPv6MLReport2,
    ICMPv6ND_NS,
    IPv6,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    fragment6,
)
from scapy.layers.l2 import ARP, CookedLinux, Dot1Q, Dot3, Ether

from fuzzproto.api.inputs import InputOptions, choose, read_input
from fuzzproto.capture.write import ETHERNET, PcapFile, RawPcapConversation
from fuzzproto.config.settings import Settings
from fuzzproto.config.values import parse_port
from fuzzproto.errors import JobError
from fuzzproto.session.model import Side, TransportType
from helpers import pcap, read, said

pytestmark = pytest.mark.usefixtures("network")  # for its scratch folder
A, B, ALL = "02:00:00:00:00:01", "02:00:00:00:00:02", "ff:ff:ff:ff:ff:ff"
LINK, V4, V6 = Ether(src=A, dst=B), IP(src="10.0.0.1", dst="10.0.0.2"), IPv6(src="fd00::1", dst="fd00::2")
WHO_HAS = Ether(src=A, dst=ALL) / ARP(hwsrc=A, psrc="10.0.0.1", pdst="10.0.0.2")
VENDOR = Ether(src=A, dst=ALL) / Dot1Q(type=0x88B5) / b"ask"


def conversations(content, **options):
    Path("input").write_bytes(content)
    return read_input("input", lambda _: None, InputOptions(**options))


def test_an_answer_to_a_broadcast_joins_its_flow():
    (flow,) = read(pcap([VENDOR, WHO_HAS, Ether(src=B, dst=A, type=0x88B5) / b"answer"])).flows
    assert (flow.transport, flow.client, flow.server) == (TransportType.ETHER, f"[{A}]:34997", f"[{ALL}]:34997")
    assert said(flow) == [b">ask", b"<answer"]


@pytest.mark.parametrize("frame", [Dot3(src=A, dst=B) / b"\x42\x42\x03llc", WHO_HAS])
def test_ethernet_flows_are_written_as_they_were_read(frame):
    (flow,) = read(pcap([frame])).flows
    stream = BytesIO()
    RawPcapConversation(PcapFile(stream, ETHERNET), flow.client, flow.server).send(Side.CLIENT, flow.turns[0].data)
    assert stream.getvalue()[40:] == bytes(frame)


def test_an_802_3_frame_loses_its_padding():
    (flow,) = read(pcap([bytes(Dot3(src=A, dst=B) / b"\x42\x42\x03llc") + bytes(30)])).flows
    assert (flow.server, said(flow)) == (f"[{B}]:0", [b">\x42\x42\x03llc"])


def test_ip_packets_are_whole_and_incidental_traffic_is_ignored():
    ping, pong = V4 / ICMP() / b"hi", IP(src="10.0.0.2", dst="10.0.0.1") / ICMP(type=0) / b"hi"
    noise = [WHO_HAS, LINK / V6 / ICMPv6ND_NS(), LINK / V6 / IPv6ExtHdrHopByHop() / ICMPv6MLReport2()]
    (flow,) = read(pcap([*noise, bytes(LINK / ping) + bytes(16), LINK / pong])).flows
    assert (flow.transport, flow.server) == (TransportType.IP, "10.0.0.2:1")
    assert said(flow) == [b">" + bytes(ping), b"<" + bytes(pong)]


def test_fragments_become_one_packet():
    four, echo = V4 / ICMP() / bytes(3000), ICMPv6EchoRequest(data=bytes(3000))
    pieces = [*reversed(fragment(four, 1000)), *fragment6(V6 / IPv6ExtHdrFragment(id=1) / echo, 1280)]
    assert [flow.turns[0].data for flow in read(pcap(pieces, 101)).flows] == [bytes(four), bytes(V6 / echo)]


def test_beside_tcp_or_udp_raw_traffic_has_to_be_asked_for():
    content = pcap([VENDOR, LINK / V4 / UDP(sport=40000, dport=7) / b"hi"])
    assert [item.service for item in conversations(content)] == [("7", "udp")]
    wanted = InputOptions.of(Settings(port=parse_port("34997/ether"))).service
    (item,) = choose(conversations(content, service=wanted), InputOptions(service=wanted), "input")
    assert (item.number, said(item.source)) == (2, [b">ask"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pcap([WHO_HAS, LINK / V4 / TCP()]), "no TCP or UDP data"),
        *(
            (pcap([WHO_HAS, LINK / IP(src="10.0.0.1", dst="10.0.0.2", proto=number) / bytes(20)]), f"played: {name}")
            for number, name in ((132, "SCTP"), (50, "ESP"), (33, "DCCP"))
        ),
        *((pcap([bytes(20)], number), name) for number, name in ((227, "CAN"), (220, "USB"), (201, "Bluetooth"))),
        (pcap([CookedLinux(lladdrtype=280, proto=12) / bytes(16)], 113), "CAN"),
        (pcap([CookedLinux(proto=0x88CC) / bytes(16)], 113), "record on their own interface"),
        (b"snoop\0\0\0" + bytes(40), "snoop capture.*editcap"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_played_is_named(content, cause):
    with pytest.raises(JobError, match=cause):
        conversations(content)
