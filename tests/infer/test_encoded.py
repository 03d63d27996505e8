"""Encoded parts of messages are found, and what only looks like one is left alone."""

import base64
import binascii
import gzip
import zlib
from random import Random

import pytest
from cobs import cobs

from fuzzproto.replay.recording import Recording
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import Edit, append
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Kind, Side, TransportType, leaves, walk
from fuzzproto.session.render import FlatMessage
from helpers import session
from invented import Protocol

WORDS = (b"lantern", b"harbour light", b"north pier", b"ok", b"slipway number two", b"closed")


def encodings(leg):
    return [token.encoding for token in walk(leg.tokens) if token.encoding]


def grown(leg, value, by=b"xyz"):
    token = next(leaf for leaf in leaves(leg.tokens) if leaf.data == value)
    return FlatMessage(leg).render([Edit(token.id, append(by))])


def talk(write, transport=TransportType.TCP):
    return session(*(b"><"[at % 2 :][:1] + write(word) for at, word in enumerate(WORDS)), transport=transport)


def counted(data):
    return b"\x91" + len(data).to_bytes(2) + data


def checked(data):
    return b"\x7e\xc0\x10\0" + data + binascii.crc_hqx(b"\x7e\xc0\x10\0" + data, 0xFFFF).to_bytes(2)


def in_blocks(data):
    def sealed(block):
        return block + zlib.crc32(block).to_bytes(4)

    return sealed(b"\xa7\x03" + bytes([len(data)])) + b"".join(
        sealed(data[at : at + 8]) for at in range(0, len(data), 8)
    )


WRITERS = {
    "base64": lambda word: b"LOGIN " + base64.b64encode(b"\0" + word + b"\0secret") + b"\r\n",
    "hex": lambda word: counted(counted(word).hex().encode()),
    "percent": lambda word: b"GET /?q=%C3%A9%20" + word.replace(b" ", b"%20") + b"&n=1\r\n",
    "utf-16le": lambda word: b"\x91" + bytes([len(word)]) + word.decode().encode("utf-16le") + b"\xf1\xf2",
    "utf-16be": lambda word: counted(word.decode().encode("utf-16be")),
    "zlib": lambda word: counted(zlib.compress(counted(word))),
    "deflate": lambda word: counted(zlib.compress(b"the name is " + word, wbits=-15)),
    "hdlc": lambda word: b"~" + checked(word).replace(b"}", b"}]").replace(b"~", b"}^") + b"~",
    "slip": lambda word: checked(word).replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0",
    "dle": lambda word: b"\x10\x02" + checked(word).replace(b"\x10", b"\x10\x10") + b"\x10\x03",
    "cobs": lambda word: cobs.encode(checked(word)) + b"\0",
    "blocks 8 crc32 u32be": in_blocks,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_value_grows_inside_its_encoding_with_all_around_it_repaired(name):
    leg = talk(WRITERS[name]).legs[0]
    assert encodings(leg) == [name]
    assert grown(leg, b"lantern") == WRITERS[name](b"lanternxyz")


def test_encodings_nest():
    leg = session(b'>{"blob": "%s"}\n' % base64.urlsafe_b64encode(gzip.compress(b"user=alice&x=%2F>?"))).legs[0]
    assert [name.partition("url")[0] for name in encodings(leg)] == ["base64", "gzip", "percent"]
    assert gzip.decompress(base64.urlsafe_b64decode(grown(leg, b"alice")[10:-3])) == b"user=alicexyz&x=%2F>?"


def test_stuffed_frames_in_one_segment_are_legs_of_their_own():
    frames = list(map(WRITERS["hdlc"], WORDS))
    legs = session(b">" + frames[0] + frames[1], b"<" + frames[2], b">" + frames[3]).legs
    assert [leg.data for leg in legs] == frames[:4]


def test_a_ticket_is_echoed_from_one_encoding_into_another():
    def exchange(ticket):
        reply = counted(zlib.compress(b'{"ticket": "%s", "state": "open"}' % ticket))
        return reply, b"USE " + base64.b64encode(b"ticket=" + ticket + b";user=alice") + b"\n"

    reply, request = exchange(b"7f3a91c2d4")
    recording = Recording([session(b">OPEN\n", b"<" + reply, b">" + request)], Side.CLIENT, False)
    live, expected = exchange(b"00b1e5c0ffee42")
    assert recording.flat_legs[0][2].render(echoed=recording.replies[0][0].echoed(live, ())) == expected


def test_a_value_that_the_server_issues_is_echoed_as_it_is():
    ticket = base64.b64encode(b"user=alice;issued=1700000000")
    legs = session(b">OPEN\n", b"<OK " + ticket + b"\n", b">USE " + ticket + b"\n").legs
    assert [leaf.data for leaf in leaves(legs[2].tokens) if leaf.kind is Kind.ECHO] == [ticket]


def test_a_compressed_reply_is_judged_by_its_content():
    def reply(text, time=0):
        return gzip.compress(text, mtime=time)

    recording = Recording([session(b">GO\n", b"<" + reply(b"200 fine"))], Side.CLIENT, False)
    usual = recording.replies[0][0]
    assert usual.resembles(reply(b"200 fine again", 12345)) and not usual.resembles(reply(b"500 no"))


def test_names_ids_and_random_bytes_are_no_encodings():
    pick = Random(1)
    lines = [
        b"GET /assets/images/logo_large HTTP/1.1\r\nUser-Agent: getElementsByTagName AUTHORIZATION\r\n\r\n",
        b"date 20240131235959 size 45566778 mask 00000000 ffffffff deadbeef 100% done\n",
        *(
            b"id %s %s\n" % (pick.randbytes(16).hex().encode(), base64.b64encode(pick.randbytes(18)))
            for _ in range(100)
        ),
    ]
    noise = [pick.randbytes(pick.randint(8, 300)) for _ in range(150)]
    for messages in (lines, noise):
        legs = session(*(b">" + message for message in messages), transport=TransportType.UDP).legs
        assert [leg.data for leg in legs if encodings(leg)] == []


def test_a_compression_bomb_stays_as_it_is():
    assert encodings(session(b">" + counted(zlib.compress(bytes(1 << 20)))).legs[0]) == []


@pytest.mark.parametrize("seed", range(12))
def test_whatever_is_decoded_computes_the_recorded_bytes_and_can_be_stored(seed):
    turns = Protocol(seed, rich=True).conversation()
    inferred = session(*turns)
    flats = list(map(FlatMessage, inferred.legs))
    assert b"".join(piece for flat in flats for piece in flat.resolve()[: flat.sent]) == b"".join(t[1:] for t in turns)
    assert load_sessions(dump_sessions([inferred]).encode(), "test") == [inferred]
