"""The guards and refusals of raw frames. Nothing here sends a packet."""

import pytest
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import ICMP, IP, IPOption_LSRR, IPOption_NOP, IPOption_Router_Alert
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6, IPv6ExtHdrHopByHop, IPv6ExtHdrRouting
from scapy.layers.l2 import LLC, SNAP, Dot1Q

from fuzzproto.api.targets import target_config
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.session.model import Kind, Leg, Session, Side, Token, TransportType
from fuzzproto.transport.frame_guard import may_be_sent
from fuzzproto.transport.frames import packed_host
from fuzzproto.transport.timer_frames import TimerFrames

OWN, PEER, OTHER, MAC = "192.0.2.2", "192.0.2.1", "198.51.100.9", "02:00:5e:00:53:09"
OWN6, PEER6 = "2001:db8::2", "2001:db8::1"
ISOLATED = {"isolate": True, "command": ("true", "{interface}")}


def raw_session(data=b"hello", transport=TransportType.ETHER, server=f"[{MAC}]:34997"):
    return Session(transport, (Leg(Side.CLIENT, (Token(0, Kind.BLOB, bytes(data)),)),), server=server)


@pytest.mark.parametrize(
    ("packet", "is_sent"),
    [
        *((IP(src=OWN, dst=host), True) for host in (PEER, "224.0.0.5", "255.255.255.255")),
        *((IP(src=OWN, dst=host), False) for host in (OTHER, "224.0.1.1", "239.1.2.3", "192.0.2.255")),
        (IP(src=OTHER, dst=PEER), False),
        (IP(src=OWN, dst=PEER, options=[IPOption_Router_Alert()]), True),
        (IP(src=OWN, dst=PEER, options=[IPOption_NOP(), IPOption_LSRR(routers=[OTHER])]), False),
    ],
)
def test_an_ip_packet_goes_only_to_the_target_however_it_is_wrapped(packet, is_sent):
    wrapped = {0x0800: packet, 0x8100: Dot1Q() / Dot1Q() / packet, 0x8847: MPLS() / packet, 0: LLC() / SNAP() / packet}
    for ether_type, message in wrapped.items():
        assert may_be_sent(ether_type, bytes(message / ICMP()), packed_host(OWN), packed_host(PEER)) is is_sent


def test_so_does_an_ipv6_packet():
    def is_sent(packet):
        return may_be_sent(0x86DD, bytes(packet / ICMPv6EchoRequest()), packed_host(OWN6), packed_host(PEER6))

    hosts = (PEER6, "ff02::5", "ff05::2", "2001:db8::9")
    assert [is_sent(IPv6(src=OWN6, dst=host)) for host in hosts] == [True, True, False, False]
    assert not is_sent(IPv6(src=OWN6, dst=PEER6) / IPv6ExtHdrHopByHop() / IPv6ExtHdrRouting(addresses=["2001:db8::9"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "where do the raw frames go"),
        ({"command": ("true", "{interface}")}, "add --isolate"),
        ({"target": "tcp://127.0.0.1:9"}, "ether://INTERFACE/MAC"),
        ({"target": "ether://lo/02:00:5e"}, "six pairs of hex digits"),
        ({"target": f"ether://lo/{MAC}?ip=224.0.0.5"}, "own IP address"),
        ({"target": "ether://lo/01:80:c2:00:00:0e"}, "every device on the link"),
        ({"target": f"ether://nowhere0/{MAC}?ip=192.0.3.1"}, "is a public address"),
        ({"target": f"ether://nowhere0/{MAC}"}, "no interface 'nowhere0'"),
        ({"target": f"ether://lo/{MAC}"}, "not an Ethernet interface"),
        ({"target": f"ether://lo/{MAC}", **ISOLATED}, "leave the URL out"),
    ],
)
def test_refused_targets(options, message):
    with pytest.raises(JobError, match=message):
        target_config(Settings(**options), [raw_session()], Side.CLIENT, None)


@pytest.mark.parametrize(
    ("sessions", "message"),
    [
        ([raw_session(IP(src=OWN, dst=OTHER) / ICMP(), TransportType.IP, "")], "never sent"),
        ([raw_session(IP(src=OWN, dst=OTHER) / ICMP(), server=f"[{MAC}]:2048")], "never sent"),
        ([raw_session(server="")], "no EtherType"),
        ([raw_session(), raw_session(server=f"[{MAC}]:2054")], "mixes EtherTypes"),
        ([raw_session(bytes(1501))], "MTU"),
    ],
)
def test_refused_session_files(sessions, message):
    with pytest.raises(JobError, match=message):
        target_config(Settings(**ISOLATED), sessions, Side.CLIENT, None)


def test_raw_frames_are_not_served():
    with pytest.raises(JobError, match="fuzzproto fuzz"):
        target_config(Settings(**ISOLATED), [raw_session()], Side.SERVER, None)


def test_a_repeated_answer_is_not_taken_for_a_keep_alive():
    frames = TimerFrames()
    frames.learn([b"K\x01", b"K\x02", b"offer", b"offer"], answers=[b"offer"])
    assert (b"K\x09" in frames, b"E\x09" in frames, b"offer" in frames) == (True, False, False)
