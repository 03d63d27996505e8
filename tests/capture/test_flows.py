import socket
import struct

from hypothesis import given
from hypothesis import strategies as st

from helpers import pcap, read, said

FLAGS = {"F": 1, "S": 2, "R": 4, "P": 8, "A": 16}


def ip(protocol, src, dst, payload):
    return (
        struct.pack("!BxH4xBB2x4s4s", 0x45, 20 + len(payload), 64, protocol, *map(socket.inet_aton, (src, dst)))
        + payload
    )


def segment(arrow, flags, seq, ack, data=b"", ports=(40000, 7)):
    (src, dst), (src_port, dst_port) = (
        pair[:: 1 if arrow == ">" else -1] for pair in (("10.0.0.1", "10.0.0.2"), ports)
    )
    bits = sum(FLAGS[flag] for flag in flags)
    return ip(6, src, dst, struct.pack("!HHIIBB6x", src_port, dst_port, seq % 2**32, ack % 2**32, 0x50, bits) + data)


def datagram(src, dst, data):
    (src_host, src_port), (dst_host, dst_port) = src.split(":"), dst.split(":")
    return ip(17, src_host, dst_host, struct.pack("!HHH2x", int(src_port), int(dst_port), 8 + len(data)) + data)


def handshake(client=0, server=0):
    return [segment(">", "S", client - 1, 0), segment("<", "SA", server - 1, client)]


def flows(*packets, **options):
    return read(pcap(packets, 101, **options)).flows


@given(
    st.lists(st.binary(min_size=1, max_size=60), min_size=1, max_size=5),
    st.sampled_from([1000, 2**32 - 20]),
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_turns_survive_reordering_overlap_retransmission_and_wrap(turns, start, with_handshake, random):
    sent, packets = {">": start, "<": start + 7}, []
    for number, data in enumerate(turns):
        arrow, other = "><" if number % 2 == 0 else "<>"
        at = 0
        while at < len(data):
            back, at = random.randint(0, at), at + random.randint(1, 20)
            packets += [segment(arrow, "PA", sent[arrow] + back, sent[other], data[back:at])] * random.randint(1, 2)
        sent[arrow] += len(data)
    random.shuffle(packets)
    (flow,) = flows(*handshake(start, start + 7) * with_handshake, *packets)
    assert said(flow) == [b"><"[number % 2 :][:1] + data for number, data in enumerate(turns)]
    assert flow.missing == 0


def test_a_keep_alive_byte_is_not_data():
    talk = [segment(">", "A", 99, 0, b"\0"), segment(">", "PA", 100, 0, b"ab"), segment(">", "A", 101, 0, b"\0")]
    assert said(flows(*talk)[0]) == said(flows(*handshake(100), *talk)[0]) == [b">ab"]


def test_the_first_copy_of_a_byte_wins():
    assert said(flows(*handshake(), segment(">", "PA", 0, 0, b"ab"), segment(">", "PA", 1, 0, b"XY"))[0]) == [b">abY"]


def test_a_reused_port_starts_a_new_connection():
    first = [*handshake(), segment(">", "FPA", 0, 0, b"one")]
    second = [*handshake(5000, 9000), segment(">", "PA", 5000, 9000, b"two")]
    assert [said(flow) for flow in flows(*first, *second, *first)] == [[b">one"], [b">two"], [b">one"]]


def test_without_a_handshake_the_well_known_port_is_the_server():
    assert said(flows(segment("<", "PA", 0, 0, b"hello"), segment(">", "PA", 0, 5, b"hi"))[0]) == [b"<hello", b">hi"]


def test_a_gap_keeps_the_turns_that_are_whole():
    talk = [segment(">", "PA", 0, 0, b"ask"), segment("<", "PA", 0, 3, b"ab"), segment("<", "PA", 5, 3, b"f")]
    capture = read(pcap([*handshake(), *talk, segment(">", "PA", 3, 6, b"bye")], 101))
    assert [(turn.data, turn.missing) for turn in capture.flows[0].turns] == [(b"ask", 0), (b"ab", 4), (b"bye", 0)]
    assert "gap" in capture.warnings[0]


def test_lost_bytes_at_the_end_are_noticed():
    assert flows(*handshake(), segment(">", "PA", 0, 0, b"ab"), segment(">", "FA", 10, 0))[0].missing == 8


def test_a_short_snapshot_length_is_named():
    capture = read(pcap([segment(">", "PA", 0, 0, b"x" * 50), segment("<", "PA", 0, 50, b"ok")], 101, snaplen=60))
    assert [(turn.data, turn.missing) for turn in capture.flows[0].turns] == [(b"x" * 20, 30), (b"ok", 0)]
    assert "snapshot length of 60" in capture.warnings[0]


def test_a_broadcast_exchange_is_one_session():
    (flow,) = flows(
        datagram("0.0.0.0:68", "255.255.255.255:67", b"discover"),
        datagram("10.0.0.2:67", "10.0.0.9:68", b"offer"),
        datagram("0.0.0.0:68", "255.255.255.255:67", b"request"),
        datagram("10.0.0.2:67", "255.255.255.255:68", b"ack"),
    )
    assert said(flow) == [b">discover", b"<offer", b">request", b"<ack"]


def test_a_server_that_changes_port_stays_in_the_session():
    first, second = flows(
        datagram("10.0.0.1:40000", "10.0.0.2:69", b"read"),
        datagram("10.0.0.2:50000", "10.0.0.1:40000", b"data"),
        datagram("10.0.0.1:40000", "10.0.0.2:50000", b"ack"),
        datagram("10.0.0.1:40001", "10.0.0.2:69", b"other"),
    )
    assert (first.server, said(first), said(second)) == ("10.0.0.2:69", [b">read", b"<data", b">ack"], [b">other"])
