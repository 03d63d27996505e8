from fuzzproto.session.edits import Edit, append
from fuzzproto.session.model import Kind, joined, leaves, walk
from fuzzproto.session.render import Layout
from helpers import session


def kinds(leg):
    return [(leaf.kind.value, leaf.data) for leaf in leaves(leg.tokens)]


def grown(leg, value):
    token = next(leaf for leaf in leaves(leg.tokens) if leaf.data == value)
    return Layout(leg).render([Edit(token.id, append(b"++"))])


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
    assert len(tokens) < 3000 and tokens[-1].kind is Kind.STRING
