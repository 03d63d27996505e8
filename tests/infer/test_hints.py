"""A dissector's hints add to what inference found, and take away only what they contradict."""

import json
import os
import shutil
import struct
import subprocess

import pytest

from conversations import capture, to_server
from fuzzproto.api.inputs import InputOptions
from fuzzproto.api.seeds import load_chosen
from fuzzproto.infer import dissect
from fuzzproto.infer.dissector_hints import with_hints
from fuzzproto.infer.hinted_sessions import SessionHinter
from fuzzproto.infer.pdml import Hint, HintType, hints_in
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import Edit, append, replace
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Echo, Kind, TransportType, sent_leaves, walk
from fuzzproto.session.render import FlatMessage
from helpers import fuzzproto, refusal, session, session_file, yaml_session

CONNECT = b">\x10\x10\0\4MQTT\4\2\0\x3c\0\4lamp"
QUERY = b">\x12\x34\1\0\0\1\0\0\0\0\0\0\4lamp\0\0\1\0\1"
PREFIXED = "{id: 0, blob: '07'}, {id: 1, length: 2, as: u8}, {id: 2, blob: '818283'}"


def leg_of(tokens):
    return yaml_session(("client", tokens)).legs[0]


def kinds(leg):
    return [(leaf.kind, len(leaf.data)) for leaf in sent_leaves(leg.tokens)]


def changed(leg, name, change):
    flat = FlatMessage(leg)
    return flat.render([Edit(flat.named[name].id, change)])


@pytest.mark.parametrize(
    "hints",
    [
        [Hint(0, 1, "p.type", 7)],
        [Hint(0, 5, "p.payload")],
        [Hint(1, 2, "p.li", 3, label="Length")],
        [Hint(1, 2, "p.num_octets", 3)],
    ],
)
def test_a_length_stays_where_the_dissector_is_silent_or_coarse_or_agrees(hints):
    assert kinds(with_hints(leg_of(PREFIXED), hints))[1] == (Kind.LENGTH, 1)


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (Hint(1, 2, "p.type", 3), [(Kind.BLOB, 1), (Kind.NUMBER, 1), (Kind.BLOB, 3)]),
        (Hint(0, 4, "p.address", type=HintType.SCALAR), [(Kind.BLOB, 4), (Kind.BLOB, 1)]),
        (Hint(0, 3, "p.random"), [(Kind.BLOB, 3), (Kind.BLOB, 2)]),
    ],
)
def test_a_length_goes_where_the_dissector_reads_something_else(hint, expected):
    assert kinds(with_hints(leg_of(PREFIXED), [hint])) == expected


def test_a_checksum_stays_whatever_the_dissector_says():
    leg = leg_of("{id: 0, blob: '818283'}, {id: 1, checksum: 0, algorithm: sum8, as: u8}")
    hinted = with_hints(leg, [Hint(0, 2, "p.body"), Hint(2, 4, "p.time", type=HintType.SCALAR)])
    assert changed(hinted, "p.body", replace(b"\1")) == b"\1\x83\x84"


def test_a_length_of_a_plain_form_stays():
    leg = leg_of("{id: 0, length: 2, as: u8}, {id: 1, encoding: hex, group: [{id: 2, blob: '8182'}]}, {blob: '90'}")
    assert kinds(with_hints(leg, [Hint(0, 1, "p.len", 2)]))[0] == (Kind.LENGTH, 1)


def test_a_counter_is_widened_to_the_dissectors_number():
    (leg, *_) = session(*(b">\0" + bytes([number]) + b"\x81\x82" for number in range(7, 12))).legs
    assert kinds(with_hints(leg, [Hint(0, 2, "p.id", 7)]))[0] == (Kind.COUNTER, 2)


@pytest.mark.parametrize("order", ["big", "little"])
def test_masks_become_bit_fields(order):
    hints = [
        Hint(0, 2, "p.urgent", 1, HintType.SCALAR, bits="1" + "." * 15),
        Hint(0, 2, "p.kind", 5, HintType.SCALAR, bits="." * 6 + "0000000101"),
    ]
    hinted = with_hints(leg_of(f"{{blob: '{0x8005.to_bytes(2, order).hex()}'}}"), hints)
    assert changed(hinted, "p.kind", replace(b"\3\xff")) == 0x83FF.to_bytes(2, order)


def test_a_length_of_words_in_half_a_byte_keeps_the_other_half():
    hints = [
        Hint(0, 8, ""),
        Hint(0, 1, "p.version", 4, HintType.SCALAR, bits="0100...."),
        Hint(0, 1, "p.hdr_len", 8, HintType.SCALAR, bits="....0010"),
        Hint(4, 8, "p.options"),
    ]
    hinted = with_hints(leg_of("{blob: '428182838485868788'}"), hints)
    assert changed(hinted, "p.options", append(bytes(8)))[0] == 0x44


def test_an_echo_keeps_its_source_when_the_tokens_are_numbered_anew():
    ticket = bytes.fromhex("9a17c4e2b86df3a5")
    inferred = session(b"<\x81\x82\x83" + ticket, b">\x90" + ticket)
    hints = [Hint(at, at + 1, f"p.byte{at}", byte) for at, byte in enumerate(inferred.legs[0].data)]
    first, second = SessionHinter({inferred.legs[0].data: hints}).hinted(inferred).legs
    (echo,) = (token.rule for token in walk(second.tokens) if isinstance(token.rule, Echo))
    assert FlatMessage(first).data(echo.token) == ticket
    assert [token.id for token in walk(first.tokens)] == [0, 1, 2, 3]


def test_a_dissector_that_denies_the_framing_is_not_believed():
    messages = [struct.pack(">H", size) + b"\x81" * size for size in (3, 9, 20, 14)]
    inferred = session(*(bytes([b"><"[at % 2]]) + message for at, message in enumerate(messages)))
    hints = {message: [Hint(0, 2, "p.type", len(message) - 2)] for message in messages}
    assert kinds(inferred.legs[0])[0] == (Kind.LENGTH, 2) and SessionHinter(hints).hinted(inferred) == inferred


def test_fields_of_other_bytes_and_malformed_messages_give_no_hints():
    own = b'<field name="p.a" pos="28" size="1" show="7" value="07"/>'
    foreign = b'<field name="p.b" pos="29" size="1" show="9" value="09"/>'
    layer = b'<proto name="p">' + own + foreign + b"</proto>"
    assert [hint.name for hint in hints_in(layer, b"\7\x08", 28)] == ["p.a"]
    assert hints_in(layer + b'<proto name="_ws.malformed"/>', b"\7\x08", 28) == hints_in(b"<proto", b"\7", 28) == []


def test_messages_of_different_shapes_are_dissected_first(tmp_path, monkeypatch):
    monkeypatch.setattr(dissect, "MOST_MESSAGES", 6)
    connection, notes = to_server(1883), []
    answer = connection, b"<\x40\2\0\1"
    publishes = [step for number in range(20) for step in (answer, (connection, b">\x30\x06\0\1a%03d" % number))]
    name = capture(tmp_path, (connection, CONNECT), *publishes, answer, (connection, b">\x82\7\0\1\0\2bc\0"))
    (made,) = load_chosen(name, InputOptions(), notes.append)
    assert "mqtt.topic" in FlatMessage(made.legs[-1]).named and "distinct messages were dissected" in notes[0]
    assert load_sessions(dump_sessions([made]).encode(), "test")[0].legs[0].tokens == made.legs[0].tokens


def names(*words):
    (shown,) = json.loads(fuzzproto("show", *words, "--json", status=0).stdout)["sessions"]
    return {token.get("name") for token in shown["legs"][0]["tokens"]}


def test_decode_as_takes_a_dissector_or_a_model(tmp_path):
    name = capture(tmp_path, (to_server(7001), CONNECT))
    assert "mqtt.kalive" in names(name, "--decode-as", "mqtt") - names(name)
    name = capture(tmp_path, (to_server(7001, transport=TransportType.UDP), QUERY[:-1] + b"\2"))
    assert "number of answers" in names(name, "--decode-as", "dns") - names(name)


def test_decode_as_leaves_a_model_for_another_transport_to_tshark(tmp_path):
    name = capture(tmp_path, (to_server(7001), b">" + struct.pack(">H", len(QUERY) - 1) + QUERY[1:]))
    assert "dns.length" in names(name, "--decode-as", "dns")


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["nonesuch"], "neither a model nor tshark"),
        (["tftp", "--json"], "over TCP"),
        (["mqtt,-w x"], "the name of one protocol"),
        ([""], "needs the name"),
        (["mqtt", "--no-dissect"], "not both"),
    ],
)
def test_a_wrong_decode_as_is_refused(tmp_path, words, problem):
    name = capture(tmp_path, (to_server(7001), CONNECT), (to_server(7001, 40001), CONNECT))
    done = fuzzproto("show", name, "--decode-as", *words, status=2)
    assert problem in done.stderr and not done.stdout


def test_decode_as_needs_a_capture_and_tshark(tmp_path):
    session = session_file(CONNECT, name=tmp_path / "session.yaml")
    assert "flows of a capture" in refusal("show", session, "--decode-as", "mqtt", "--json")
    words = [shutil.which("fuzzproto"), "show", capture(tmp_path, (to_server(7001), CONNECT)), "--decode-as", "mqtt"]
    done = subprocess.run(words, env={**os.environ, "PATH": "/nowhere"}, capture_output=True, text=True)
    assert done.returncode == 2 and "needs tshark, which is not installed" in done.stderr
