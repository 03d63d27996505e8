from functools import reduce
from operator import xor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.replay.recording import Recording
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import Edit, Repeat, append
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Kind, Side, TransportType, joined, leaves, walk
from fuzzproto.session.render import FlatMessage
from helpers import session
from invented import internet


def kinds(leg):
    return [(leaf.kind.value, leaf.data) for leaf in leaves(leg.tokens)]


def grown(leg, value):
    token = next(leaf for leaf in leaves(leg.tokens) if leaf.data == value)
    return FlatMessage(leg).render([Edit(token.id, append(b"++"))])


def test_text_becomes_strings_numbers_and_delimiters():
    assert kinds(session(b">Max-Age: 10 a1\r\n").legs[0]) == [
        *(("string", b"Max-Age"), ("delimiter", b":"), ("delimiter", b" "), ("number", b"10")),
        *(("delimiter", b" "), ("string", b"a1"), ("delimiter", b"\r\n")),
    ]


def test_lines_and_fields_become_groups():
    groups = {joined(token.children) for token in walk(session(b">GET /a/b.txt\nnext\n").legs[0].tokens)}
    assert {b"GET /a/b.txt\n", b"/a/b.txt", b"next\n"} <= groups


def test_a_length_in_text_is_repaired():
    leg = session(b">POST / HTTP/1.1\r\nContent-Length: 5\r\nAge: 7\r\n\r\nhello").legs[0]
    assert grown(leg, b"hello") == b"POST / HTTP/1.1\r\nContent-Length: 7\r\nAge: 7\r\n\r\nhello++"
    assert grown(session(b">set key 5\r\nhello\r\n").legs[0], b"hello") == b"set key 7\r\nhello++\r\n"


def test_a_binary_length_frames_and_splits_messages():
    legs = session(
        b">\xa1\x00\x05hello", b"<\x01", b">\xa2\x00\x07goodbye\xa3\x00\x04last", b"<\x01", b">\xa4\x00\x01\xff"
    ).legs
    assert [leg.data for leg in legs[2:4]] == [b"\xa2\x00\x07goodbye", b"\xa3\x00\x04last"]
    assert grown(legs[0], b"hello") == b"\xa1\x00\x07hello++"


def test_bytes_with_no_structure_stay_a_blob():
    assert kinds(session(b">\xf1\xe2\xd3\xc4\xb5\xa6").legs[0]) == [("blob", b"\xf1\xe2\xd3\xc4\xb5\xa6")]


def test_a_huge_text_has_a_bounded_number_of_tokens():
    tokens = leaves(session(b">" + b"word " * 400_000).legs[0].tokens)
    assert len(tokens) < 5000 and tokens[-1].kind is Kind.STRING


def derived(leg):
    return [(leaf.kind.value, leaf.data) for leaf in leaves(leg.tokens) if leaf.rule]


@pytest.mark.parametrize(
    ("message", "after"),
    [
        (b"*2\r\n$3\r\nGET\r\n$5\r\nhello\r\n", b"*2\r\n$3\r\nGET\r\n$7\r\nhello++\r\n"),
        (b"5:hello,3:abc,", b"7:hello++,3:abc,"),
        (
            b"PUT /\r\nX: y\r\n\r\nf\r\nhello, chunked!\r\n0\r\n\r\n",
            b"PUT /\r\nX: y\r\n\r\n11\r\nhello++, chunked!\r\n0\r\n\r\n",
        ),
        (b"\x30\x0f\x02\x01\x01\x04\x05hello\x04\x03abc", b"\x30\x11\x02\x01\x01\x04\x07hello++\x04\x03abc"),
        (b"\x99\x01\x05\0\0\0hello\xfe\xfe", b"\x99\x01\x07\0\0\0hello++\xfe\xfe"),
    ],
)
def test_inner_lengths_from_one_message(message, after):
    assert grown(session(b">" + message).legs[0], b"hello") == after


def test_a_count_follows_its_elements():
    leg = session(b">*2\r\n$3\r\nGET\r\n$5\r\nhello\r\n").legs[0]
    assert FlatMessage(leg).render([Edit(leg.tokens[-1].id, Repeat(2))]).startswith(b"*3\r\n")


def test_json_pairs_quotes_and_brackets_become_groups():
    tokens = session(b'>{"user": "a b", "tags": [1, 2]} x=1&y=2\n').legs[0].tokens
    groups = {joined(token.children) for token in walk(tokens)}
    assert {b'"user": "a b",', b'"a b"', b"a b", b"[1, 2]", b"x=1&", b"y=2"} <= groups


def test_pipelined_lines_are_split_but_a_body_is_not():
    legs = session(
        b">HELO a\r\n",
        b"<250 \r\n",
        b">MAIL b\r\nRCPT c\r\n",
        b"<250 \r\n",
        b">NOOP\r\n",
        b"<250 \r\n",
        b">Dear d,\r\nbye\r\n",
    ).legs
    assert [leg.data for leg in legs[2:4]] == [b"MAIL b\r\n", b"RCPT c\r\n"] and legs[-1].data == b"Dear d,\r\nbye\r\n"


def test_a_checksum_in_hex_digits():
    def sentence(text):
        return b"$%s*%02X\r\n" % (text, reduce(xor, text))

    legs = session(
        *(b">" + sentence(text) for text in (b"GO,hello,1", b"SET,alpha,22", b"END,omega", b"ASK,beta,9"))
    ).legs
    assert grown(legs[0], b"hello") == sentence(b"GO,hello++,1")


def test_a_checksum_in_the_header():
    def packet(text):
        return b"\x08\x00" + internet(b"\x08\0\0\0" + text).to_bytes(2) + text

    legs = session(
        *(b">" + packet(text) for text in (b"\x81\x01hello", b"\x81\x01other text", b"\x81\x01third one")),
        transport=TransportType.UDP,
    ).legs
    assert grown(legs[0], b"hello") == packet(b"\x81\x01hello++")


def test_a_cookie_is_an_echo_and_common_words_are_not():
    legs = session(
        b">GET /login HTTP/1.1\r\n\r\n",
        b"<HTTP/1.1 200 OK\r\nSet-Cookie: session=9f3a-77b1c2; Path=/account\r\n\r\n",
        b">GET /account HTTP/1.1\r\nCookie: session=9f3a-77b1c2\r\n\r\n",
    ).legs
    assert derived(legs[2]) == [("echo", b"9f3a-77b1c2")]


def test_a_nonce_that_comes_back_one_higher():
    legs = session(b"<\xe1\x8f\xa3\xb7\x52\xe9", b">\xf2\x8f\xa3\xb7\x53\xf8").legs
    (echo,) = (leaf for leaf in leaves(legs[1].tokens) if leaf.rule)
    assert FlatMessage(legs[1]).render((), {echo.rule: b"\0\0\0\xff"}) == b"\xf2\0\0\x01\0\xf8"


def test_a_counter_stays_in_step_when_a_leg_is_dropped():
    recording = Recording([session(b">a001 LOGIN\r\n", b">a002 LIST\r\n", b">a003 QUIT\r\n")], Side.CLIENT, False)
    script = recording.script(0, recording.clean[0][::2])
    assert [step.data for step in iter(script.next_step, None)] == [b"a001 LOGIN\r\n", b"a002 QUIT\r\n"]


pieces = st.sampled_from(
    [
        b"\0",
        b"\0\0",
        b"\x01",
        b"\x02",
        b"\x03",
        b"\x04",
        b"abc",
        b"word",
        b"3:",
        b"2\r\n",
        b"\r\n",
        b'"',
        b"[",
        b"]",
        b"=",
        b"\x8f\xa3\xb7\x52",
        b"7f3a91c2",
        b"\xc3\xa9",
    ]
)


@given(st.lists(st.lists(pieces, min_size=1, max_size=14).map(b"".join), min_size=1, max_size=6))
def test_whatever_is_inferred_computes_the_recorded_bytes_and_can_be_stored(payloads):
    inferred = session(*(b"><"[number % 2 :][:1] + payload for number, payload in enumerate(payloads)))
    assert b"".join(piece for leg in inferred.legs for piece in FlatMessage(leg).resolve()) == b"".join(payloads)
    assert load_sessions(dump_sessions([inferred]).encode(), "test") == [inferred]


@pytest.mark.parametrize("value", [b"dG9r3W4x9Q7z==", b"dG9r3W4x9Q7zAb1="])
def test_base64_in_quotes_is_echoed_with_its_padding(value):
    legs = session(b'>{"op": "in"}\n', b'<{"token": "%s"}\n' % value, b'>{"token": "%s", "op": "get"}\n' % value).legs
    assert derived(legs[2]) == [("echo", value)]


def test_a_json_error_does_not_pass_for_the_usual_reply():
    recording = Recording([session(b">{}\n", b'<{"status": "ok", "n": 1}\n')], Side.CLIENT, datagrams=False)
    reply = recording.replies[0][0]
    assert reply.resembles(b'{"status": "ok", "n": 22}\n') and not reply.resembles(b'{"status": "error", "n": 1}\n')


def test_a_little_endian_length_after_a_zero_is_not_read_a_byte_early():
    def framed(number, payload):
        body = b"\xa5\x5a\x11" + number.to_bytes(2, "little") + len(payload).to_bytes(2, "little") + payload
        return body + internet(body).to_bytes(2)

    words = (b"hello", b"welcome", b"kitchen lamp", b"ok", b"cellar door 2", b"done")
    legs = session(*(b"><"[at % 2 :][:1] + framed(at // 2 + 1, word) for at, word in enumerate(words))).legs
    assert [leaf.codec.name for leaf in leaves(legs[0].tokens) if leaf.kind is Kind.LENGTH] == ["u16le"]
