"""Self-describing formats. Whether a message is well-formed is judged by decoders that are not ours."""

import json
from random import Random
from xml.etree import ElementTree

import cbor2
import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.asn1.ber import BER_id_dec, BER_len_dec

from conversations import derived, sessions_in, to_server
from fuzzproto.mutate.heuristics import HEURISTICS
from fuzzproto.mutate.sites import sites_of
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import Edit, Repeat, append
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Kind, TransportType, joined, leaves, walk
from fuzzproto.session.numbers import Codec
from fuzzproto.session.render import FlatMessage
from helpers import session

RECORD = {"user": "alice", "id": 7, "tags": ["red", "green"], "key": b"\x90\xfe\x01", "t": 21.5, "on": True, "no": []}


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def protobuf_fields(data):
    """The numbers and values of a message's fields."""
    fields, rest, groups = [], iter(data), 0

    def number(first):
        return first if first < 128 else first & 127 | number(next(rest)) << 7

    for first in rest:
        key = number(first)
        groups += {3: 1, 4: -1}.get(key & 7, 0)
        if key & 7 in (1, 2, 5):
            size = {1: 8, 5: 4}.get(key & 7) or number(next(rest))
            fields.append((key >> 3, bytes([next(rest) for _ in range(size)])))
        else:
            fields.append((key >> 3, number(next(rest)) if key & 7 == 0 else None))
    assert groups == 0
    return fields


def tlv(tag, *parts):
    body = b"".join(parts)
    return bytes([tag]) + (bytes([len(body)]) if len(body) < 128 else b"\x82" + len(body).to_bytes(2)) + body


def ber_values(data):
    """The primitive values, by scapy's readers of tags and lengths."""
    found, ends, at = [], [len(data)], 0
    while ends:
        if ends[-1] is None and data[at : at + 2] == b"\0\0":
            at, _ = at + 2, ends.pop()
        elif ends[-1] is not None and at >= ends[-1]:
            assert at == ends.pop()
        else:
            tag, head = data[at], data[at : at + 20]
            rest = BER_id_dec(head)[1]
            size, contents = (None, rest[1:]) if rest[0] == 0x80 else BER_len_dec(rest + b"\0")
            at += len(head) - len(contents) + (size is not None)
            if tag & 0x20:
                ends.append(None if size is None else at + size)
            else:
                found.append(data[at : (at := at + size)])
    return found


def whole_cbor(data):
    (value,) = cbor2.loads(b"\x9f" + data + b"\xff", max_depth=1000)
    return value


PROTOBUF = field(1, 7) + field(2, b"alice") + field(3, field(1, b"red") + field(2, 300)) + b"\x25\0\0\xc0\x3f"
BER = tlv(0x30, tlv(2, b"\7"), tlv(0x60, tlv(4, b"alice"), tlv(0x30, tlv(0x0C, b"red"), tlv(5)), tlv(0x80, b"\xfe")))
XML = b'<?xml version="1.0"?>\n<login id="7" to=\'a>b\'><user>alice</user><tags><t>red</t><t/></tags></login>\n'
FORMATS = {
    "cbor": (cbor2.dumps(RECORD), whole_cbor),
    "msgpack": (
        msgpack.packb(RECORD),
        lambda data: msgpack.unpackb(data, strict_map_key=False, object_pairs_hook=list),
    ),
    "protobuf": (PROTOBUF, protobuf_fields),
    "ber": (BER, ber_values),
    "xml": (XML, ElementTree.fromstring),
    "json": (json.dumps(RECORD | {"key": -1}).encode(), json.loads),
}


def leg_of(message):
    return session(b">" + message, transport=TransportType.UDP).legs[0]


def typed(leg):
    return [(token.typed, joined([token])) for token in walk(leg.tokens) if token.typed]


def edited(leg, value, change):
    token = next(token for token in walk(leg.tokens) if joined([token]) == value)
    return FlatMessage(leg).render([Edit(token.id, change)])


def grown(leg, value, size=300):
    return edited(leg, value, append(b"x" * size))


def mutations(leg, heuristic, wanted=lambda info: True):
    flat = FlatMessage(leg)
    for site in sites_of(flat, datagrams=False):
        for change in HEURISTICS[heuristic].variants(site.info) if wanted(site.info) else ():
            yield flat.render([Edit(site.token, change)])


@pytest.mark.parametrize("name", FORMATS)
def test_a_grown_string_stays_in_its_place(name):
    message, decode = FORMATS[name]
    leg = leg_of(message)
    assert {each for each, _ in typed(leg)} == {name} and b"".join(FlatMessage(leg).resolve()) == message
    assert message.endswith(typed(leg)[0][1], 0, len(message.rstrip())) or name == "protobuf"
    for size in (20, 300, 70_000):
        decoded = decode(grown(leg, b"red", size))
        assert "red" + "x" * size in (decoded[1][0].text if name == "xml" else repr(decoded))


@pytest.mark.parametrize("name", FORMATS)
def test_a_value_of_another_type_is_well_formed(name):
    message, decode = FORMATS[name]
    shallow = {data for data in mutations(leg_of(message), "change-type") if len(data) < 400}
    assert len(shallow) > 50
    for data in shallow:
        decode(data)


@pytest.mark.parametrize("name", FORMATS)
def test_typed_values_survive_the_session_file(name):
    recorded = session(b">" + FORMATS[name][0])
    (loaded,) = load_sessions(dump_sessions([recorded]).encode(), "test")
    assert loaded.legs[0].tokens == recorded.legs[0].tokens


def test_deep_nesting_is_well_formed():
    for message, decode in (FORMATS["ber"], FORMATS["protobuf"]):
        deep = [data for data in mutations(leg_of(message), "change-type") if len(data) > 5000][:2]
        assert deep and all(map(decode, deep))


def test_only_the_outermost_element_gets_an_entity():
    (with_entity,) = (data for data in mutations(leg_of(XML), "change-type") if b"DOCTYPE" in data)
    assert ElementTree.fromstring(with_entity).text == "a"


@pytest.mark.parametrize(
    ("name", "value_of", "extremes"),
    [
        ("cbor", lambda data: cbor2.loads(data)["id"], {-1, 2**64 - 1, -(2**64)}),
        ("msgpack", lambda data: msgpack.unpackb(data)["id"], {-1, 2**64 - 1, -(2**63)}),
        ("ber", lambda data: int.from_bytes(ber_values(data)[0], signed=True), {-1, 128, 2**64, -(2**63)}),
    ],
)
def test_an_integer_grows_and_becomes_negative(name, value_of, extremes):
    changed = mutations(leg_of(FORMATS[name][0]), "integer", lambda info: info.data == b"\7")
    assert extremes <= set(map(value_of, changed))


@given(st.integers(-(2**63), 2**64 - 1))
def test_integers_are_written_as_the_libraries_do(value):
    for form, expected in (("cbor", cbor2.dumps(value)), ("msgpack", msgpack.packb(value))):
        assert Codec(form).encode(value) == expected and Codec(form).decode(expected) == (value, len(expected))


@pytest.mark.parametrize("dumps", [cbor2.dumps, msgpack.packb])
def test_counts_follow_their_members(dumps):
    leg = leg_of(dumps(RECORD))
    assert edited(leg, dumps("red"), Repeat(30)) == dumps(RECORD | {"tags": ["red"] * 30 + ["green"]})
    assert edited(leg, dumps("id") + b"\7", Repeat(0)) == dumps({key: RECORD[key] for key in RECORD if key != "id"})


@pytest.mark.parametrize(
    "message",
    [
        b"\xb8\x03\x64user\x79\x00\x05alice\x62id\x39\x00\x01\x64tags\x9f\x7f\x63red\xff\xc1\x01\xff",
        b"\xde\x00\x03\xa4user\xda\x00\x05alice\xa2id\xd1\x00\x05\xa4tags\x93\xd0\xff\xd5\x01ab\xc7\x01\x05a",
        b"\x30\x84\0\0\0\x16\x02\x02\0\1\x30\x80\x04\x05alice\x9f\x81\x00\x01\xfe\x05\0\0\0",
    ],
)
def test_unusual_heads_are_sent_as_recorded(message):
    recorded = session(b">" + message)
    (loaded,) = load_sessions(dump_sessions([recorded]).encode(), "test")
    assert typed(loaded.legs[0])[0][1] == b"".join(FlatMessage(loaded.legs[0]).resolve()) == message


@pytest.mark.parametrize("size", [5, 150, 400])
def test_a_framing_length_that_is_ber_stays_ber(size):
    def request(number, name):
        return b"\x30" + Codec("ber").encode(len(body := tlv(2, bytes([number])) + tlv(0x60, tlv(4, name)))) + body

    steps = [(b">" + request(number, b"a" * (size + 3 * number)), b"<\1") for number in range(1, 5)]
    leg = session(*(step for pair in steps for step in pair)).legs[0]
    assert ber_values(grown(leg, b"a" * (size + 3), 70_000)) == [b"\1", b"a" * (size + 3) + b"x" * 70_000]


def test_values_behind_a_header_and_before_a_trailer():
    def grpc(body):
        return b"\0" + len(body).to_bytes(4) + body

    assert grown(leg_of(grpc(PROTOBUF)), b"alice") == grpc(grown(leg_of(PROTOBUF), b"alice"))
    assert grown(leg_of(b"\2\xf0\x80" + BER + b"\xee\xdd"), b"red")[3:-2] == grown(leg_of(BER), b"red")


def test_each_large_ber_value_of_a_list_is_found():
    def listed(name):
        values = (tlv(0x30, BER * 12, tlv(0x0C, each)) for each in (b"one", name, b"three"))
        return b"\xfe" * 50 + b"".join(len(value).to_bytes(3) + value for value in values)

    assert grown(leg_of(listed(b"two")), b"two") == listed(b"two" + b"x" * 300)


def test_an_echo_holds_no_head():
    def message(operation, ticket):
        return tlv(0x30, tlv(2, b"\1"), tlv(operation, tlv(4, b"dc=ex"), tlv(0x30, tlv(4, ticket))))

    ticket = bytes.fromhex("9fe2c4a1b7d3e8f5")
    leg = session(b"<" + message(0x61, ticket), b">" + message(0x62, ticket)).legs[1]
    assert ticket in [leaf.data for leaf in leaves(leg.tokens) if leaf.kind is Kind.ECHO]
    assert ber_values(grown(leg, b"dc=ex"))[1:] == [b"dc=ex" + b"x" * 300, ticket]


def test_equal_heads_do_not_tie_two_flows(tmp_path):
    def message(operation, *rest):
        return tlv(0x30, tlv(2, b"\2"), tlv(operation, tlv(4, b"dc=ex"), tlv(0x30, *rest)))

    first, second = to_server(389), to_server(389, 40001)
    steps = (first, b"<" + message(0x64, tlv(5))), (second, b">" + message(0x66, tlv(4, b"lab")))
    assert {echo for each in sessions_in(tmp_path, *steps) for echo in derived(each, Kind.ECHO)} <= {b"dc=ex"}


def test_formats_nest_in_each_other():
    def message(text):
        inner = tlv(0x30, tlv(2, b"\1"), tlv(3, b"\0", tlv(0x30, tlv(4, msgpack.packb(RECORD | {"user": text})))))
        return field(1, 5) + field(2, b"name") + field(3, inner) + field(4, 1)

    assert grown(leg_of(message("bob")), b"bob") == message("bob" + "x" * 300)


def test_short_messages_convince_together():
    messages = [cbor2.dumps(value) for value in ([1, "get"], [2, "put", 500], [3, True], [9, "rename", "b"])]
    assert not typed(leg_of(messages[0]))
    legs = session(*(b">" + message for message in messages), transport=TransportType.UDP).legs
    assert cbor2.loads(grown(legs[0], b"get")) == [1, "get" + "x" * 300]


def test_elements_and_attributes_are_groups():
    leg = leg_of(XML)
    assert len(ElementTree.fromstring(edited(leg, b"<t>red</t>", Repeat(3)))[1]) == 4
    assert ElementTree.fromstring(edited(leg, b" to='a>b'", Repeat(0))).attrib == {"id": "7"}


def test_entities_are_not_expanded_and_a_stream_may_stay_open():
    laughs = b"".join(b'<!ENTITY e%d "%s">' % (level + 1, b"&e%d;" % level * 10) for level in range(12))
    element = b'<a b="&e12;">&e12;</a>'
    assert typed(leg_of(b'<!DOCTYPE a [<!ENTITY e0 "ha">%s]>%s' % (laughs, element))) == [("xml", element)]
    assert typed(leg_of(b"<s:stream><a/><b>c</b>")) == [("xml", b"<a/>"), ("xml", b"<b>c</b>")]
    assert not typed(leg_of(b"<p>one<br>two</p>"))


@pytest.mark.parametrize(
    "message",
    [
        cbor2.dumps({"names": ["name"] * 20_000}),
        b"\x81\xa4name" * 5000 + b"\1",
        tlv(0x30, tlv(0x30, tlv(2, b"\1")) * 10_000),
        b"\x30\x80" * 5000,
        b"<a>" * 5000 + b"</a>" * 5000,
    ],
    ids=range(5),
)
def test_size_and_depth_are_limited(message):
    leg = leg_of(message)
    assert len(leaves(leg.tokens)) < 9000 and b"".join(FlatMessage(leg).resolve()) == message


def test_random_bytes_and_plain_chains_are_not_typed():
    random, words = Random(1), [b"alice", b"sensor-7", b"/etc/motd", b"\0\0\0\1", b"\5"]

    def chain(width):
        values = [random.choice([*words, random.randbytes(8)]) for _ in range(random.randint(1, 5))]
        return b"".join(bytes([random.randrange(1, 64)]) + len(value).to_bytes(width) + value for value in values)

    for make in (lambda: random.randbytes(random.randint(4, 80)), lambda: chain(1), lambda: chain(2)):
        for _ in range(4):
            legs = session(*(b">" + make() for _ in range(8)), transport=TransportType.UDP).legs
            assert not any(map(typed, legs))


def test_a_counter_takes_the_formats_codec():
    messages = (b">" + cbor2.dumps([number, "status", "sensor"]) for number in range(20, 24))
    leg = session(*messages, transport=TransportType.UDP).legs[0]
    assert Kind.COUNTER in [leaf.kind for leaf in leaves(leg.tokens)]
    assert cbor2.loads(FlatMessage(leg).render(counter_offset=10))[0] == 30


def test_the_values_of_a_body_are_mutated_before_the_headers():
    leg = leg_of(b'POST /notes HTTP/1.1\r\nHost: box\r\nContent-Length: 26\r\n\r\n{"title":"milk","count":2}')
    first = [site.info.data for site in sites_of(FlatMessage(leg), datagrams=False)][:3]
    assert first == [b'"milk"', b"2", b'{"title":"milk","count":2}']
