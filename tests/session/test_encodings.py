"""A group is held in plain form, and encoded when its leg is sent."""

import base64
import gzip
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.errors import JobError
from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.rivals.translate import translated
from fuzzproto.mutate.heuristics import HEURISTICS
from fuzzproto.mutate.sites import sites_of
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import Edit, Repeat, Shift, append, replace, truncate
from fuzzproto.session.encodings import decoded, encoding_named
from fuzzproto.session.load import load_sessions
from fuzzproto.session.make_locator import locator_of
from fuzzproto.session.materialize import materialize
from fuzzproto.session.message_end import framed_extent
from fuzzproto.session.model import Echo, Leg, Side, joined, walk
from fuzzproto.session.numbers import Codec
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.stdlib_encodings import ENCODINGS, LARGEST_EXPANSION
from helpers import yaml_session

NAMES = [*ENCODINGS, "cobs", "blocks 4 crc16-dnp u16le"]
NESTED = """
    {id: 0, length: 2, as: u8}, {id: 1, length: 3-4, as: u8, plus: 1},
    {id: 2, encoding: base64, group: [
        {id: 3, length: 4, as: u8},
        {id: 4, encoding: zlib, group: [{id: 5, length: 6, as: u8}, {id: 6, string: abc}]}]}"""


def flat(tokens):
    return FlatMessage(yaml_session(("client", tokens)).legs[0])


def nested(value):
    packed = zlib.compress(bytes([len(value)]) + value)
    text = base64.b64encode(bytes([len(packed)]) + packed)
    return bytes([len(text), len(packed) + 2]) + text


@pytest.mark.parametrize("name", NAMES)
@given(st.text(max_size=40).map(str.encode), st.binary(max_size=40))
def test_decoding_undoes_encoding_and_other_bytes_raise_nothing(name, text, noise):
    encoding = encoding_named(name)
    plain = text if name.startswith("utf") else text + noise + b"\x7e\x7d\xc0\xdb\x10\0+ %"
    assert encoding.decode(encoding.encode(plain)) == plain
    assert isinstance(encoding.encode(noise), bytes) and isinstance(decoded(name, noise), bytes | None)


@pytest.mark.parametrize(
    ("name", "plain", "written"),
    [
        ("base64url-unpadded", b"\xfb\xff", b"-_8"),
        ("percent-plus", b"a b+", b"a+b%2B"),
        ("utf-16be", "é".encode(), b"\0\xe9"),
        ("hdlc", b"\x7e\x7d\x03", b"\x7d\x5e\x7d\x5d\x03"),
        ("hdlc-control", b"\x03", b"\x7d\x23"),
        ("slip", b"\xc0\xdb", b"\xdb\xdc\xdb\xdd"),
        ("dle", b"\x10\x03", b"\x10\x10\x03"),
        ("cobs", b"\x11\x22\0\x33", b"\x03\x11\x22\x02\x33"),
        ("bits 1 3 12", b"\x01\x02\x03\x45", b"\xa3\x45"),
    ],
)
def test_encodings_follow_their_specifications(name, plain, written):
    assert encoding_named(name).encode(plain) == written and decoded(name, written) == plain


@pytest.mark.parametrize(
    ("name", "value", "written"),
    [
        ("bcd:2", 1234, "1234"),
        ("quic", 15293, "7bbd"),
        ("quic:2", 37, "4025"),
        ("lenenc", 251, "fcfb00"),
        ("coap:11", 13, "bd00"),
        ("coap:60", 300, "de2f001f"),
        ("bits:01xxxxxx", 5, "45"),
        ("bits-le:xxxxxxxxxxxx0110", 0x123, "3612"),
    ],
)
def test_number_formats_follow_their_specifications(name, value, written):
    codec = Codec.named(name)
    assert codec.name == name and codec.encode(value).hex() == written
    assert codec.decode(bytes.fromhex(written) + b"\xff") == (value, len(written) // 2)


def test_an_edit_deep_inside_repairs_every_layer():
    assert flat(NESTED).render() == nested(b"abc")
    assert flat(NESTED).render([Edit(6, append(b"defgh"))]) == nested(b"abcdefgh")


def test_an_edit_of_the_group_itself_changes_the_encoded_bytes_after_the_edits_inside():
    sent = flat(NESTED).render([Edit(2, truncate(5)), Edit(6, replace(b"x"))])
    assert sent[0] == 5 and sent[2:] == nested(b"x")[2:7]


def test_a_wrong_inner_length_is_still_well_encoded():
    sent = flat(NESTED).render([Edit(5, Shift(7))])
    assert zlib.decompress(base64.b64decode(sent[2:])[1:]) == b"\x0aabc"


def test_another_encoders_bytes_are_sent_until_the_content_changes():
    recorded = gzip.compress(b"abc", mtime=77)
    talk = yaml_session(
        ("client", f"{{encoding: gzip, recorded: '{recorded.hex()}', group: [{{id: 0, string: abc}}]}}")
    )
    assert b"".join(FlatMessage(talk.legs[0]).resolve()[:1]) == recorded
    text = dump_sessions([talk])
    assert "version: 2" in text and load_sessions(text.encode(), "test") == [talk]
    (edited,) = load_sessions(text.replace('string: "abc"', 'string: "edited"').encode(), "test")
    assert gzip.decompress(edited.legs[0].data) == b"edited"


def test_padding_and_a_length_in_words_follow_the_value():
    leg = flat("{id: 0, length: 1-2, as: u8, unit: 4, plus: -1}, {id: 1, string: abcd}, {id: 2, padding: 1, to: 4}")
    assert leg.render() == b"\0abcd"
    assert leg.render([Edit(1, append(b"e"))]) == b"\x01abcde\0\0\0"
    assert leg.render([Edit(1, append(b"e")), Edit(2, Repeat(0))]) == b"\x01abcde"


def test_one_value_needs_no_group_around_it():
    leg = flat("{length: 0, as: u8}, {id: 0, string: alice, encoding: Base64}")
    assert leg.render([Edit(leg.leaves[-1].id, replace(b"robert!"))]) == b"\x0c" + base64.b64encode(b"robert!")


def test_a_length_in_characters():
    assert flat("{length: 0, as: u8, unit: characters}, {id: 0, string: né}").render() == b"\x02n\xc3\xa9"


def test_an_echo_is_encoded_with_its_group():
    request = "{encoding: hex, group: [{echo: leg 1 token 0, text: old}]}"
    talk = yaml_session(("server", "{id: 0, string: old}"), ("client", request))
    assert FlatMessage(talk.legs[1]).render(echoed={Echo(0, 0): b"new!"}) == b"6e657721"


def test_a_value_is_found_inside_a_live_reply_and_not_in_a_broken_one():
    locator = locator_of(flat(NESTED), 6)
    assert locator.find(nested(b"something longer")) == b"something longer"
    assert locator.find(b"\x04\x04****") is None


def test_a_stuffed_reply_ends_at_its_flag():
    leg = flat("{blob: '1002'}, {encoding: dle, group: [{blob: '01'}, {id: 0, blob: '0203'}]}, {blob: '1003 aa'}")
    live = b"\x10\x02\x01\x10\x10\x03\x10\x03\xbb"
    assert framed_extent(leg)(live + b"next", 0) == len(live)
    assert locator_of(leg, 0).find(live) == b"\x10\x03"


def test_compressed_data_expands_only_up_to_the_limit():
    assert decoded("zlib", zlib.compress(bytes(LARGEST_EXPANSION))) == bytes(LARGEST_EXPANSION)
    assert decoded("zlib", zlib.compress(bytes(LARGEST_EXPANSION + 1))) is None


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("percent")])
def test_broken_encodings_are_a_heuristic_of_their_own(name):
    sites = sites_of(flat(f"{{string: a}}, {{encoding: '{name}', group: [{{string: 'some value'}}]}}"), False)
    sent = [
        change.apply(info.data, None) for _, info, _ in sites for change in HEURISTICS["broken-encoding"].variants(info)
    ]
    assert sum(decoded(name, data) is None for data in sent) >= 3


@pytest.mark.parametrize(
    ("tokens", "complaint"),
    [
        ("{encoding: rot13, group: [{string: a}]}", "unknown encoding 'rot13'"),
        ("{encoding: 'blocks 4 crc99 u8', group: [{string: a}]}", "unknown checksum 'crc99'"),
        ("{encoding: 'bits 3 4', group: [{string: a}]}", "add up to whole bytes"),
        ("{encoding: 'bits 4 12', group: [{number: 1, as: u8}, {number: 2, as: u8}]}", "12 bits 'as: u16be'"),
        ("{encoding: 'bits 4 4', group: [{number: 16, as: u8}, {number: 2, as: u8}]}", "16 does not fit"),
        ("{encoding: hex, dictionary: ['61'], group: [{string: a}]}", "give it to a value inside"),
        ("{encoding: hex, number: 7}", "does not apply to number tokens"),
        ("{id: 0, string: a}, {encoding: hex, group: [{length: 0, as: u8}]}", "can cover only tokens of that group"),
        (
            "{length: 0-1, as: u8}, {id: 0, string: a}, {encoding: hex, group: [{id: 1, string: b}]}",
            "same encoded group",
        ),
        ("{id: 0, string: a}, {padding: 0}", "to: 4"),
        ("{id: 0, string: a}, {length: 0, as: u8, unit: words}", "size in bytes"),
    ],
)
def test_mistakes_in_a_session_file_are_named(tokens, complaint):
    with pytest.raises(JobError, match=complaint):
        flat(tokens)


def test_the_length_of_what_is_sent_frames_a_message_rather_than_that_of_its_plain_form():
    leg = flat("{length: 1, as: u8}, {length: 0, as: u8}, {id: 0, encoding: hex, group: [{id: 1, string: ab}]}")
    assert framed_extent(leg)(b"\x03\x06616263next", 0) == 8


def test_a_finding_keeps_padding_that_is_empty_for_now():
    leg = flat("{id: 0, string: abc}, {padding: 0, to: 4}, {string: end}")
    tokens = materialize(leg, [Edit(0, append(b"d"))])
    assert FlatMessage(Leg(Side.CLIENT, tokens)).render([Edit(0, append(b"e"))]) == b"abced\0\0\0end"


def test_a_leg_with_an_empty_plain_form_can_be_revised():
    (leg,) = yaml_session(("client", "{length: 0, as: u8}, {encoding: zlib, group: [{id: 0, string: ''}]}")).legs
    tokens = FieldMap.of(leg).build()
    assert joined(tokens) == leg.data
    assert len({token.id for token in walk(tokens)}) == len(list(walk(tokens)))


def test_edits_are_translated_when_padding_appears_inside_an_encoded_group():
    source = flat("{encoding: hex, group: [{id: 0, string: abcd}, {padding: 0, to: 4}]}, {encoding: hex, string: z}")
    target = flat("{encoding: hex, string: abcd}, {encoding: hex, string: z}")
    edits = [Edit(0, append(b"e"))]
    assert target.render(translated(edits, source, target)) == source.render(edits)
