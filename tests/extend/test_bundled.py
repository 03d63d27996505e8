"""The bundled plugins, and how plugins are put together, without a network."""

import hashlib
import re

import pytest

from fuzzproto import JobError, Plugin
from fuzzproto.extend import secrets
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.registry import Extensions
from fuzzproto.infer.layouts.conversations import model_sessions
from fuzzproto.infer.plugin_fields import marked, unused_names, unwrapped
from fuzzproto.infer.tokenize import Tokenizer
from fuzzproto.mutate.grammar.attach import attached
from fuzzproto.mutate.grammar.read import read_grammar
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import WHOLE_LEG, Edit, Repeat, Shift, replace
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage
from helpers import flow, session, yaml_session


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})
    for name in ("IKE_PSK", "DIGEST_PASSWORD", "HMAC_KEY"):
        monkeypatch.setenv(f"FUZZPROTO_{name}", "a key that needs two rows")


def pipeline_of(name):
    return PluginPipeline(Extensions((name,)).plugins(), Side.CLIENT, 500, "seed")


def first_leg(recorded, pipeline):
    return FlatMessage(marked(recorded, pipeline, Side.CLIENT).legs[0])


def sent(pipeline, flat, *edits):
    return pipeline.render(flat, edits, None, 0, None)


def ike_reply(first, exchange, payload):
    return bytes(16) + bytes([first, 0x20, exchange, 0x20]) + bytes(4) + (28 + len(payload)).to_bytes(4) + payload


@pytest.mark.parametrize("group", [14, 31])
def test_a_length_is_off_by_one_from_what_the_plugin_has_computed(group):
    pipeline = pipeline_of("ikev2")
    flat = first_leg(model_sessions(Extensions().model("ikev2"), Side.CLIENT)[0], pipeline)
    assert pipeline.read([ike_reply(41, 34, b"\0\0\0\x0a\0\0\0\x11" + group.to_bytes(2))]).word == "resend"
    data = sent(pipeline, flat, Edit(flat.named["message length"].id, Shift(1)))
    assert int.from_bytes(data[24:28]) == len(data) + 1 != len(flat.recorded) + 1


@pytest.mark.parametrize("reply", [ike_reply(46, 35, b"\0\0\0\x34" + bytes(48)), ike_reply(0, 35, b"")])
def test_an_unproven_ike_reply_is_a_rejection(reply):
    pipeline = pipeline_of("ikev2")
    assert pipeline.read(pipeline.unwrapped(reply, True)).word == "reject"


def test_digest_answers_the_challenge_with_its_own_algorithm():
    pipeline = pipeline_of("digest")
    header = b'Authorization: Digest username="u", realm="old", nonce="old", uri="/", response="0"'
    flat = first_leg(session(b">GET / HTTP/1.1\r\n" + header + b"\r\n\r\n"), pipeline)
    offers = (
        b'Digest realm="x", nonce="other", algorithm=SHA-256',
        b'Basic realm="x", Digest realm="a\\"b", nonce="n"',
    )
    challenge = b"HTTP/1.1 401 No\r\n" + b"".join(b"WWW-Authenticate: %s\r\n" % offer for offer in offers)
    pipeline.read([challenge])

    def md5(data):
        return hashlib.md5(data).hexdigest().encode()

    wanted = md5(md5(b'u:a"b:a key that needs two rows') + b":n:" + md5(b"GET:/"))
    assert re.search(rb'response="(\w+)"', sent(pipeline, flat))[1] == wanted
    assert pipeline.read([challenge.replace(b'"n"', b'"m", stale=true')]).word == "resend"
    sent(pipeline, flat)
    assert pipeline.read([challenge]).word == "reject"


def test_websocket_frames_can_be_repeated_dropped_and_odd():
    pipeline = pipeline_of("websocket")
    flat = first_leg(session(b">\x81\0\0\0\0\5hello"), pipeline)
    twice, quirks = sent(pipeline, flat, Edit(WHOLE_LEG, Repeat(2))), flat.named["quirks"].id
    assert pipeline.unwrapped(twice, False) == [flat.recorded] * 2
    assert sent(pipeline, flat, Edit(WHOLE_LEG, Repeat(0))) == b""
    assert sent(pipeline, flat, Edit(quirks, replace(b"\3"))) == b"\x81\x7e\0\5hello"
    assert pipeline.read(pipeline.unwrapped(b"\x81\1a\x88\2\x03\xea", False)).reason == "closed with status 1002"


def test_a_message_that_a_plugin_has_framed_is_not_split_again():
    handshake = b">GET /0" + b"x" * 48 + b"abcde!" + b"y" * 29 + b"\r\n\r\n"  # 0 and ! would do as lengths
    frames = [b">\x81" + bytes([size]) + b"z" * size for size in (34, 23, 2, 9)]
    plain = unwrapped(flow(handshake, *frames), pipeline_of("websocket"))
    assert [leg.data for leg in Tokenizer([plain]).session(plain).legs] == [turn.data for turn in plain.turns]


def test_a_grammar_may_not_replace_a_computed_token():
    recorded = yaml_session(("client", "{grammar: m, group: [{string: hello}, {string: " + "m" * 32 + "}]}"))
    recorded = marked(recorded, pipeline_of("hmac-trailer"), Side.CLIENT)
    with pytest.raises(JobError, match="would replace 'mac'"):
        attached([recorded], Side.CLIENT, read_grammar("m = 1*ALPHA", "test"), "m")


def test_plugins_come_in_the_order_that_was_noted(tmp_path):
    own = tmp_path / "own.py"
    own.write_text("import fuzzproto\nclass Own(fuzzproto.Plugin): pass\n")
    given = Extensions((str(own),))
    assert given.including(["own.py", "websocket"], "it").given == (str(own), "websocket")
    assert given.including(["websocket", "renamed.py"], "it").given == ("websocket", str(own))
    with pytest.raises(JobError, match=r"needs the plugin other\.py"):
        given.including(["other.py", "own.py"], "it")


def test_a_plugin_that_would_do_nothing_is_pointed_out():
    class Idle(Plugin):
        computes = ("mac",)

    assert "never called" in next(unused_names(pipeline_of("digest"), [session(b">hello")], Side.CLIENT))
    with pytest.raises(JobError, match="needs both 'computes' and the method 'compute'"):
        list(unused_names(PluginPipeline([Idle], Side.CLIENT, 0), [], Side.CLIENT))


@pytest.mark.parametrize(("content", "secret"), [(b"\xef\xbb\xbfword\r\n", b"word"), (b"\xff\x01\n", b"\xff\x01\n")])
def test_only_a_text_file_loses_its_line_break(content, secret, tmp_path, monkeypatch):
    (tmp_path / "key").write_bytes(content)
    monkeypatch.setenv("FUZZPROTO_OWN_FILE", str(tmp_path / "key"))
    assert secrets.read_secret("OWN") == secret


def test_a_secret_in_a_hex_dump_is_hidden():
    key = secrets.read_secret("IKE_PSK")
    dump = "".join(f"{row.hex(' ').upper()}  {row.decode()}\n" for row in (key[:16], key[16:]))
    assert secrets.redacted(dump) == "[secret]  [secret]\n" * 2


class Brackets(Plugin):
    wraps, computes = ("inner",), ("stamp",)

    def wrap(self, name, leg):
        return b"[" + leg[name] + b"]"

    def compute(self, name, leg):
        return b"new"


def test_a_plugin_wraps_an_encoded_group_after_it_has_computed_the_tokens_inside():
    tokens = "{name: inner, encoding: hex, group: [{encoding: base64, group: [{name: stamp, string: old}]}]}"
    pipeline = PluginPipeline([Brackets], Side.CLIENT, 500, "seed")
    recorded = marked(yaml_session(("client", tokens)), pipeline, Side.CLIENT)
    (loaded,) = load_sessions(dump_sessions([recorded]).encode(), "marked.yaml")
    assert pipeline.render(FlatMessage(loaded.legs[0]), (), None, 0, None) == b"[" + b"bmV3".hex().encode() + b"]"


class InnerStamp(Plugin):
    computes = ("stamp",)

    def encoded_parts(self, message):
        return [(slice(4, -1), "base64")] if message.startswith(b"PUT") else []

    def fields(self, message):
        return {"stamp": slice(2, 5)} if message.startswith(b"a=") else {}

    def compute(self, name, leg):
        return b"newer"


@pytest.mark.parametrize(
    "tokens",
    [
        '{string: "PUT YT1vbGQsYj1j\\n"}',
        '{string: "PUT "}, {encoding: base64, group: [{string: "a=old,b=c"}]}, {string: "\\n"}',
        '{string: "PUT "}, {encoding: base64-unpadded, group: [{string: "a=old,b=c"}]}, {string: "\\n"}',
        '{string: "PUT YT1v"}, {encoding: base64, group: [{string: "ld,b=c"}]}, {string: "\\n"}',
    ],
)
def test_a_plugin_has_fields_in_an_encoded_part_whatever_inference_made_of_it(tokens):
    pipeline = PluginPipeline([InnerStamp], Side.CLIENT, 500, "seed")
    recorded = marked(yaml_session(("client", tokens)), pipeline, Side.CLIENT)
    (loaded,) = load_sessions(dump_sessions([recorded]).encode(), "marked.yaml")
    assert sent(pipeline, first_leg(loaded, pipeline)) == b"PUT YT1uZXdlcixiPWM=\n"


@pytest.mark.parametrize(("parts", "problem"), [([slice(1)], "pairs"), ([(slice(1), "rot13")], "unknown encoding")])
def test_a_mistake_in_the_encoded_parts_is_named(parts, problem):
    class Mistaken(Plugin):
        def encoded_parts(self, message):
            return parts

    with pytest.raises(JobError, match=problem):
        first_leg(session(b">PUT\n"), PluginPipeline([Mistaken], Side.CLIENT, 500))
