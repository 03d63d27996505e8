"""Lengths and field boundaries in binary messages, from the recording alone."""

from itertools import accumulate
from random import Random

import pytest

from fuzzproto.infer.tokenize import Tokenizer
from fuzzproto.session.edits import Edit, insert
from fuzzproto.session.model import Kind, TransportType, leaves
from fuzzproto.session.render import FlatMessage
from helpers import flow, session

NAMES = (b"hello", b"kitchen-lamp", b"garden gate 7", b"cellar", b"attic window left", b"porch light")
OTHERS = (b"monday", b"boiler-room", b"pump", b"sensor reading", b"delta", b"orange juice jar")


def number(value, width, order="big"):
    return value.to_bytes(width, order)


def prefixed(value, width, order="big"):
    return number(len(value), width, order) + value


def padded(value, alignment=4):
    return value + bytes(-len(value) % alignment)


def datagrams(messages):
    return session(*(b">" + message for message in messages), transport=TransportType.UDP).legs


def grown(leg, value, added):
    """The leg with bytes added in the middle of a value."""
    flat = FlatMessage(leg)
    at = flat.recorded.index(value) + 2
    leaf = next(leaf for leaf in flat.leaves if flat.extent(leaf.id)[1] > at)
    return flat.render([Edit(leaf.id, insert(added, at - flat.extent(leaf.id)[0]))])


def lengths(leg):
    return [leaf.data for leaf in leaves(leg.tokens) if leaf.kind is Kind.LENGTH]


def cuts(leg):
    return set(accumulate(len(leaf.data) for leaf in leaves(leg.tokens)))


def in_words(first, second):
    bodies = (b"\x91\xe2\xd3\xc4" + padded(value + b"\0") for value in (first, second))
    return b"".join(bytes([0x81, 0xC9 + at]) + number(len(body) // 4, 2) + body for at, body in enumerate(bodies))


def in_bcd(first, second):
    return bytes.fromhex(f"{len(first + second) + 3:04}") + b"\xe1" + first + b"\xe2\xe3" + second


def in_some_bits(first, second):
    return b"\xa7" + number(len(first + second) + 1 << 4 | 5, 2) + first + b"\xe2" + second


def with_quic_prefix(first, second):
    body = first + b"\xe2" * 45 + second
    return b"\xa7" + (number(len(body), 1) if len(body) < 64 else number(0x4000 | len(body), 2)) + body


def padded_attributes(first, second):
    body = b"".join(
        number(6 + at, 2) + prefixed(value, 2) + bytes(-len(value) % 4) for at, value in enumerate((first, second))
    )
    return b"\x01\x01" + prefixed(body, 2)


def padded_strings(first, second):
    return b"\x9a\xe1\xc2\xd3" + b"".join(number(len(value), 4) + padded(value) for value in (first, second))


def lengths_in_the_header(first, second):
    return b"\xc1\xe1" + number(len(first), 1) + b"\xe9" + number(len(second), 2) + b"\xf1\xf2" + first + second


def offset_table(first, second):
    pairs = ((12, len(first)), (12 + len(first), len(second)))
    return b"\xfe\xe1\xc2\xd3" + b"".join(number(each, 2, "little") for pair in pairs for each in pair) + first + second


def flags_before_the_value(first, second):
    items = (bytes([0x81 + at]) + number(len(value), 2) + b"\x80" + value for at, value in enumerate((first, second)))
    return b"\xe8" + prefixed(b"".join(items), 2)


@pytest.mark.parametrize(
    "write",
    [
        *(in_words, in_bcd, in_some_bits, with_quic_prefix, padded_attributes, padded_strings),
        *(lengths_in_the_header, offset_table, flags_before_the_value),
    ],
)
def test_a_grown_value_is_written_as_its_protocol_would(write):
    legs = datagrams(map(write, NAMES, OTHERS))
    added = b"+" * (12 if write is in_words else 13)
    assert grown(legs[1], NAMES[1], added) == write(NAMES[1][:2] + added + NAMES[1][2:], OTHERS[1])


def test_a_length_in_words_keeps_its_value_to_whole_words():
    legs = datagrams(map(in_words, NAMES, OTHERS))
    assert len(grown(legs[1], NAMES[1], b"+")) == len(legs[1].data) + 4


def test_the_first_messages_may_be_framed_differently():
    def typed(kind, body):
        return kind + number(len(body) + 4, 4) + body

    legs = session(
        *(b">" + typed(b"", b"\x04\xd2\x16\x2f"), b"<N", b">" + typed(b"", b"\0\x03\0\0user\0alice\0\0")),
        b"<" + typed(b"R", bytes(4)) + typed(b"S", b"zone\0UTC\0") + typed(b"Z", b"I"),
        *(
            turn
            for name in NAMES[:3]
            for turn in (b">" + typed(b"Q", name + b"\0"), b"<" + typed(b"C", b"OK\0") + typed(b"Z", b"I"))
        ),
    ).legs
    assert [leg.data[:1] for leg in legs[:7]] == [b"\0", b"N", b"\0", b"R", b"S", b"Z", b"Q"]
    assert grown(legs[2], b"alice", b"+") == typed(b"", b"\0\x03\0\0user\0al+ice\0\0")
    assert grown(legs[6], b"hello", b"+") == typed(b"Q", b"he+llo\0")


def test_a_little_endian_chain_of_binary_values_in_one_message():
    pick = Random(1)
    items = (
        number(tag, 2, "little") + prefixed(pick.randbytes(size), 2, "little")
        for tag, size in ((1, 6), (2, 11), (3, 4))
    )
    assert lengths(session(b">\xa7\xe1" + b"".join(items)).legs[0]) == [b"\x06\0", b"\x0b\0", b"\x04\0"]


def test_messages_together_show_a_length_that_none_shows_alone():
    pick = Random(2)
    messages = [
        b"\xe1" * 9 + prefixed(pick.randbytes(size), 1) + b"\xf7\xf8" + prefixed(name, 2)
        for size, name in zip((5, 9, 7, 12, 6, 10), NAMES, strict=True)
    ]
    assert [len(lengths(leg)) for leg in datagrams(messages)] == [2] * 6
    assert len(lengths(datagrams(messages[:1])[0])) == 1


def test_a_header_is_cut_into_fields_and_its_random_payload_is_not():
    pick = Random(3)
    legs = datagrams(
        b"\x02\x01" + number(pick.randrange(9), 2) + number(pick.randrange(999), 4) + pick.randbytes(40)
        for _ in range(12)
    )
    assert all({2, 4, 8} <= cuts(leg) and len(cuts(leg)) <= 6 and not lengths(leg) for leg in legs)


def test_the_search_stops_when_its_work_is_spent():
    recorded = flow(
        *(b">\xe1\xe2\xe3" + prefixed(b"name-%d" % at, 2) + b"\xf1" * (at % 7) for at in range(200)),
        transport=TransportType.UDP,
    )
    found = [bool(lengths(leg)) for leg in Tokenizer([recorded], effort=0.01).session(recorded).legs]
    assert found[0] and not found[-1]


def test_a_literal_in_braces_is_a_length():
    leg = session(b"<* 1 FETCH (BODY[] {12}\r\nhello\r\nworld)\r\na1 OK done\r\n").legs[0]
    assert grown(leg, b"hello", b"++") == b"* 1 FETCH (BODY[] {14}\r\nhe++llo\r\nworld)\r\na1 OK done\r\n"


def test_an_echo_stays_within_the_element_that_holds_it():
    def message(kind, *values):
        return kind + prefixed(b"".join(number(0x21 + at, 2) + prefixed(each, 2) for at, each in enumerate(values)), 2)

    nonce, realm = b"\x8f\xa3\xb7\x52\xe9\x11\xc4\x9d", b"\xd1\x7e\x93\xc8\xf2\xa6"
    turns = (b"<" + message(b"\xe1", b"welcome", nonce, realm), b">" + message(b"\xe2", b"alice", nonce, realm))
    leg = session(*turns, b"<" + message(b"\xe3", b"granted", b"kitchen", b"garden")).legs[1]
    assert [leaf.data for leaf in leaves(leg.tokens) if leaf.kind is Kind.ECHO] == [nonce, realm]
    assert len(lengths(leg)) == 4


def test_a_chain_whose_lengths_share_their_field_with_flags():
    def element(kind, value):
        return (0x8000 | len(value) + 6).to_bytes(2) + kind.to_bytes(4) + value

    def message(kind, *values):
        body = element(0, kind.to_bytes(2)) + b"".join(element(at + 70, value) for at, value in enumerate(values))
        return b"\xc9\x03" + (len(body) + 4).to_bytes(2) + body

    values = [
        (b"harbour", b"\xd1\x9c\xe7\x88\xf3"),
        (b"north-pier", b"\xe4\x91", b"lantern"),
        (b"slipway", b"\xb2\xc5\x96"),
    ]
    legs = session(*(b"><"[at % 2 :][:1] + message(at + 1, *each) for at, each in enumerate(values))).legs
    for leg, own in zip(legs, values, strict=True):
        masked = [leaf for leaf in leaves(leg.tokens) if leaf.kind is Kind.LENGTH and leaf.codec.mask]
        assert [leaf.codec.decode(leaf.data)[0] - 6 for leaf in masked] == [2, *map(len, own)]
