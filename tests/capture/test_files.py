import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from fuzzproto.errors import JobError
from helpers import pcap, read, said

ETHERNET = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def datagram(text):
    return IP(src="10.0.0.1", dst="10.0.0.2") / UDP(sport=40000, dport=7) / text


def block(kind, body, order):
    body += b"\0" * (-len(body) % 4)
    return struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)


def pcapng(link_types, packets, order="<"):
    blocks = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)]
    blocks += [block(1, struct.pack(order + "HHI", link_type, 0, 0), order) for link_type in link_types]
    for interface, packet in packets:
        size = len(bytes(packet))
        head = (
            struct.pack(order + "I", size)
            if interface is None
            else struct.pack(order + "5I", interface, 0, 0, size, size)
        )
        blocks.append(block(3 if interface is None else 6, head + bytes(packet), order))
    return b"".join(blocks)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("magic", [0xA1B2C3D4, 0xA1B23C4D])
def test_pcap_in_both_byte_orders_and_resolutions(order, magic):
    capture = read(pcap([ETHERNET / datagram(b"hi")], order=order, magic=magic))
    assert (said(capture.flows[0]), capture.warnings) == ([b">hi"], [])


def test_pcapng_with_interfaces_of_different_kinds_in_joined_sections():
    first = pcapng([1, 101], [(1, datagram(b"a")), (0, ETHERNET / datagram(b"b"))])
    second = pcapng([101], [(0, datagram(b"c")), (None, datagram(b"d"))], ">")
    capture = read(first + second)
    assert (said(capture.flows[0]), capture.warnings) == ([b">a", b">b", b">c", b">d"], [])


@pytest.mark.parametrize(
    "make", [lambda frames: pcap(frames, 101), lambda frames: pcapng([101], [(0, f) for f in frames])]
)
def test_a_file_cut_anywhere_in_a_packet_keeps_those_before(make):
    one, both = make([datagram(b"one")]), make([datagram(b"one"), datagram(b"two")])
    for size in range(len(one) + 1, len(both)):
        capture = read(both[:size])
        assert said(capture.flows[0]) == [b">one"]
        assert "cut off in the middle of packet 2" in capture.warnings[0]


def test_an_unknown_link_type_is_named():
    assert read(pcap([b"x" * 40], 147)).warnings == ["skipped 1 packet: link type 147 is not supported"]


@given(st.booleans(), st.lists(st.tuples(st.integers(4, 250), st.integers(0, 255)), max_size=6))
def test_damage_never_raises(modern, damage):
    frames = [ETHERNET / datagram(b"x" * 30)] * 3
    content = bytearray(pcapng([1], [(0, frame) for frame in frames]) if modern else pcap(frames))
    for at, value in damage:
        content[at] = value
    try:
        assert read(bytes(content)).packets <= len(content) // 16
    except JobError as error:
        assert "header" in str(error)


@pytest.mark.parametrize("order", "<>")
def test_the_modified_pcap_format(order):
    packet = bytes(datagram(b"hi"))
    record = struct.pack(order + "4I8x", 0, 0, len(packet), len(packet)) + packet
    capture = read(pcap([], 101, order, 0xA1B2CD34) + record * 2)
    assert (said(capture.flows[0]), capture.warnings) == ([b">hi"] * 2, [])
