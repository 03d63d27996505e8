"""Scapy builds the frames, so our decoder is checked against an independent one."""

import struct

import pytest
from scapy.contrib.geneve import GENEVE
from scapy.contrib.mpls import MPLS
from scapy.layers.dot11 import Dot11, Dot11QoS, RadioTap
from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop, fragment6
from scapy.layers.l2 import GRE, LLC, SNAP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Ether, Loopback
from scapy.layers.ppp import PPP, PPPoE
from scapy.layers.vxlan import VXLAN

from helpers import pcap, read, said

ETHERNET = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
OUTER = ETHERNET / IP(src="192.0.2.1", dst="192.0.2.2")
V4, V6 = IP(src="10.0.0.1", dst="10.0.0.2"), IPv6(src="fd00::1", dst="fd00::2")
PORTS = UDP(sport=40000, dport=7)
WRAPPERS = {
    "ethernet": (1, ETHERNET),
    "vlan": (1, ETHERNET / Dot1Q()),
    "qinq": (1, ETHERNET / Dot1AD() / Dot1Q()),
    "mpls": (1, ETHERNET / MPLS(s=0) / MPLS(s=1)),
    "pppoe": (1, ETHERNET / PPPoE() / PPP()),
    "cooked": (113, CookedLinux()),
    "cooked2": (276, CookedLinuxV2()),
    "loopback": (0, Loopback()),
    "wifi": (105, Dot11(type=2, FCfield=1) / LLC() / SNAP()),
    "radiotap": (127, RadioTap() / Dot11(type=2, subtype=8, FCfield=3) / Dot11QoS() / LLC() / SNAP()),
    "gre": (1, OUTER / GRE(key_present=1, seqnum_present=1)),
    "gre-bridged": (1, OUTER / GRE() / ETHERNET),
    "vxlan": (1, OUTER / UDP(dport=4789) / VXLAN(flags=8) / ETHERNET),
    "geneve": (1, OUTER / UDP(dport=6081) / GENEVE() / ETHERNET),
    "ip-in-ip": (1, OUTER),
}


@pytest.mark.parametrize(("network", "client"), [(V4, "10.0.0.1:40000"), (V6, "[fd00::1]:40000")], ids=["v4", "v6"])
@pytest.mark.parametrize("name", WRAPPERS)
def test_the_innermost_flow_is_found_without_padding(name, network, client):
    link_type, wrapper = WRAPPERS[name]
    (flow,) = read(pcap([bytes(wrapper / network / PORTS / b"hi") + b"\0" * 4], link_type)).flows
    assert (flow.client, said(flow)) == (client, [b">hi"])


@pytest.mark.parametrize(
    "packet",
    [IP(src="10.0.0.1", dst="10.0.0.2", options=[IPOption_NOP()] * 4), V6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt()],
)
def test_options_and_extension_headers(packet):
    assert said(read(pcap([packet / PORTS / b"hi"], 101)).flows[0]) == [b">hi"]


def test_an_offloaded_segment_has_no_length_and_may_pass_64_kb():
    header = IP(src="10.0.0.1", dst="10.0.0.2", len=0) / TCP(sport=40000, dport=7, flags="PA")
    assert said(read(pcap([bytes(header) + b"x" * 70000], 101)).flows[0]) == [b">" + b"x" * 70000]


@pytest.mark.parametrize("version", [4, 6])
def test_fragments_in_any_order_and_repeated(version):
    data = bytes(range(256)) * 16
    pieces = (
        fragment(V4 / PORTS / data, 1000)
        if version == 4
        else fragment6(V6 / IPv6ExtHdrFragment(id=1) / PORTS / data, 1280)
    )
    capture = read(pcap([pieces[1], *reversed(pieces), pieces[0]], 101))
    assert (said(capture.flows[0]), capture.warnings) == ([b">" + data], [])
    assert "IP fragments are missing" in read(pcap(pieces[1:], 101)).warnings[0]


def test_other_traffic_on_a_tunnel_port_is_plain_udp():
    assert said(read(pcap([V4 / UDP(sport=40000, dport=4789) / b"hello"], 101)).flows[0]) == [b">hello"]


def test_encrypted_wifi_is_named():
    assert "encrypted" in read(pcap([Dot11(type=2, FCfield=0x41) / (b"x" * 40)], 105)).warnings[0]


def nflog(order, packet):
    prefix, payload = struct.pack(order + "HH4s", 7, 10, b"in"), struct.pack(order + "HH", 4 + len(packet), 9)
    return b"\x02\0\0\0" + prefix + payload + packet


DATAGRAM, FRAME = bytes(V4 / PORTS / b"hi"), bytes(ETHERNET / V4 / PORTS / b"hi")


@pytest.mark.parametrize(
    ("link_type", "frame"),
    [
        *((239, nflog(order, DATAGRAM)) for order in "<>"),
        *((number, struct.pack("<III96x", 108, 1, 1) + FRAME) for number in (149, 258)),
        (258, struct.pack("<III144x", 156, 1, 12) + DATAGRAM),
        (1, bytes(ETHERNET / Dot1AD(type=0x88E7)) + bytes(4) + FRAME),
        *((number, b"\x0f\0\x08\0" + DATAGRAM) for number in (9, 50, 104, 112)),
        (205, b"\x01\x8f\0\x08\0" + DATAGRAM),
        (204, b"\x01\xff\x03\0\x21" + DATAGRAM),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_further_links(link_type, frame):
    assert said(read(pcap([frame], link_type)).flows[0]) == [b">hi"]


@pytest.mark.parametrize(
    ("link_type", "places"),
    [
        (276, [CookedLinuxV2(ifindex=3), CookedLinuxV2(ifindex=5)]),
        (113, [CookedLinux(pkttype=3), CookedLinux(pkttype=4)]),
    ],
)
@pytest.mark.parametrize(("passes", "sent"), [("01", 1), ("00", 2), ("0101", 2), ("0011", 2)])
def test_copies_across_a_bridge_are_dropped_but_repeats_are_kept(link_type, places, passes, sent):
    frames = [places[int(place)] / V4 / PORTS / b"hi" for place in passes]
    assert said(read(pcap(frames, link_type)).flows[0]) == [b">hi"] * sent
