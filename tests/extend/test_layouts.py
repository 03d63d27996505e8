"""A grown field must still parse with the definition that the tokens came from."""

import base64
import hashlib
import zlib

import construct as c
import pytest
from cobs import cobs
from scapy import fields as f
from scapy.contrib.mqtt import MQTT, MQTTPublish
from scapy.layers.inet import ICMP, IP
from scapy.packet import Packet, Raw

from fuzzproto import JobError, Message, Model
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.infer.layouts.conversations import model_sessions
from fuzzproto.infer.layouts.digests import plugins_of
from fuzzproto.infer.layouts.refine import TokenBudget, refined
from fuzzproto.infer.tokenize import Tokenizer
from fuzzproto.session.edits import Edit, Repeat, append, replace
from fuzzproto.session.model import Kind, Side, leaves, walk
from fuzzproto.session.render import FlatMessage
from helpers import flow, session

TEXT = "text" / c.GreedyBytes
BODY = c.Struct("kind" / c.Byte, "text" / c.Prefixed(c.Byte, c.GreedyBytes))
VALUE = {"kind": 1, "text": b"word"}


def model_of(*messages):
    return type("Own", (Model,), {"conversations": lambda self, sender: [list(messages)]})()


def sent(layout, value, name="text", change=append(b"s" * 9)):  # noqa: B008
    """The message after a change to the innermost token of that name."""
    model = model_of(Message(sender="client", kind="only", layout=layout, value=value))
    sessions = model_sessions(model, Side.CLIENT)
    extensions = type("Only", (), {"plugins": lambda self: [], "model": lambda self, name: model})()
    leg = sessions[0].legs[0]
    token = [token for token in walk(leg.tokens) if token.name == name][-1]
    chain = PluginPipeline(plugins_of(extensions, "own", sessions), Side.CLIENT, 0)
    return chain.render(FlatMessage(leg), [Edit(token.id, change)], None, 0, None)


def summed(field, function):
    return c.Struct("body" / c.RawCopy(BODY), "sum" / c.Checksum(field, function, c.this.body.data))


@pytest.mark.parametrize(
    ("layout", "value"),
    [
        (BODY, VALUE),
        (c.Struct("text" / c.Prefixed(c.VarInt, c.GreedyBytes, includelength=False)), VALUE),
        (c.Struct("text" / c.Prefixed(c.Int24ul, c.GreedyBytes, includelength=True)), VALUE),
        (c.Struct("text" / c.PascalString(c.Int16ub, "utf8")), {"text": "word"}),
        (c.Struct("text" / c.CString("utf8"), "kind" / c.Byte), {"text": "word", "kind": 1}),
        (c.Struct("n" / c.Rebuild(c.Byte, c.len_(c.this.text)), "kind" / c.Byte, "text" / c.Bytes(c.this.n)), VALUE),
        (c.Struct("n" / c.Int16ul, "text" / c.Bytes(lambda this: this.n - 2)), {"n": 6, **VALUE}),
        (
            c.Struct("head" / c.Struct("n" / c.Byte), "x" / c.Struct("text" / c.Bytes(c.this._.head.n))),
            {"head": {"n": 4}, "x": VALUE},
        ),
        (
            c.Struct(
                "n" / c.Rebuild(c.Byte, lambda this: len(BODY.build(this.body))), "body" / c.FixedSized(c.this.n, BODY)
            ),
            {"body": VALUE},
        ),
        (
            c.Struct(
                "bits" / c.BitStruct("a" / c.Nibble, "b" / c.BitsInteger(12)),
                c.Peek(c.Byte),
                "swapped" / c.ByteSwapped(c.Int16ub),
                *BODY.subcons,
            ),
            {"bits": {"a": 1, "b": 2}, "swapped": 3, **VALUE},
        ),
        (
            c.Struct("kind" / c.Enum(c.Byte, one=1), "x" / c.Switch(c.this.kind, {"one": BODY})),
            {"kind": "one", "x": VALUE},
        ),
        (BODY.compile(), VALUE),
        (summed(c.Int32ul, zlib.crc32), {"body": {"value": VALUE}}),
        (summed(c.Bytes(32), lambda data: hashlib.sha256(data).digest()), {"body": {"value": VALUE}}),
        (summed(c.Byte, lambda data: sum(data) * 7 % 251), {"body": {"value": VALUE}}),
    ],
)
def test_construct_lengths_and_checksums_are_repaired(layout, value):
    data = sent(layout, value)
    assert (
        "wordsssssssss" in str(c.Struct("all" / layout, c.Terminated).parse(data))
        and len(data) == len(layout.build(value)) + 9
    )


def test_a_rebuilt_field_that_nothing_reads_is_repaired_too():
    layout = c.Struct(
        "n" / c.Rebuild(c.Byte, lambda this: len(this.text) + 1),
        "crc" / c.Rebuild(c.Int32ub, lambda this: zlib.crc32(this.text)),
        TEXT,
    )
    assert sent(layout, VALUE) == layout.build({"text": b"wordsssssssss"})


@pytest.mark.parametrize(
    "layout",
    [
        c.Struct("entries" / c.PrefixedArray(c.Byte, "entry" / BODY)),
        c.Struct("n" / c.Rebuild(c.Byte, c.len_(c.this.entries)), "entries" / c.GreedyRange("entry" / BODY)),
    ],
)
@pytest.mark.parametrize("size", [1, 2])
def test_counts_follow_repeated_elements(layout, size):
    assert sent(layout, {"entries": [VALUE] * size}, "entry", Repeat(3)) == layout.build(
        {"entries": [VALUE] * (size + 2)}
    )


class Item(Packet):
    fields_desc = (
        f.FieldLenField("size", None, length_of="text", fmt="<H"),
        f.StrLenField("text", "", length_from=lambda item: item.size),
    )

    def extract_padding(self, rest):
        return b"", rest


class Items(Packet):
    fields_desc = (
        f.BitField("version", 1, 4),
        f.BitField("flags", 0, 4),
        f.FieldLenField("number", None, count_of="entries"),
        f.PacketListField("entries", [], Item, count_from=lambda items: items.number),
    )


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda text: Items(entries=[Item(text=b"one"), Item(text=text)]), "text"),
        (lambda text: IP(src="192.0.2.1", dst="192.0.2.2") / ICMP() / Raw(text), "load"),
        (lambda text: MQTT() / MQTTPublish(topic=text, value=b"21"), "topic"),
    ],
)
def test_a_scapy_layer_comes_out_as_scapy_would_build_it(make, name):
    assert sent(make(b"word"), None, name, append(b"s" * 150)) == bytes(make(b"word" + b"s" * 150))


def test_a_scapy_count_follows_repeated_elements():
    assert sent(Items(entries=[Item(text=b"a")]), None, "Item", Repeat(3)) == bytes(
        Items(entries=[Item(text=b"a")] * 3)
    )


def test_a_layout_splits_a_stream_finds_echoes_and_leaves_the_rest_to_inference():
    model = type("Own", (Model,), {"layout": lambda self, message: BODY})()
    talk = flow(b">\1\2hi\2\3you", b"<\3\4\x9a\x17\xc4\xe2", b">\4\4\x9a\x17\xc4\xe2", b"<not this")
    legs = refined(talk, model, lambda part: session(b"<" + part.turns[0].data)).legs
    assert [[leaf.kind for leaf in leaves(leg.tokens)][-2:] for leg in legs] == [
        *[[Kind.LENGTH, Kind.STRING]] * 2,
        [Kind.LENGTH, Kind.BLOB],
        [Kind.LENGTH, Kind.ECHO],
        [Kind.DELIMITER, Kind.STRING],
    ]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"value": {"kind": 1, "text": "str"}}, "Error"),
        ({"sender": "srv"}, "'srv'"),
        ({"echoes": {"txet": "text"}}, "no field 'txet'"),
        ({"echoes": {"text": "txet"}}, "has a field 'txet'"),
        ({"choices": {"text": ["str"]}}, "must be bytes"),
    ],
)
def test_a_mistake_in_a_message_is_named_with_its_line(mistake, message):
    asked = Message(sender="client", kind="ask", layout=BODY, value=VALUE)
    told = Message(**{"sender": "server", "kind": "tell", "layout": BODY, "value": VALUE, **mistake})
    with pytest.raises(JobError, match=rf"test_layouts.py, line \d+: in the message 'tell': .*{message}"):
        model_sessions(model_of(asked, told), Side.SERVER)


@pytest.mark.parametrize(
    ("setting", "problem"),
    [({"frozen": ["txet"]}, "has a field 'txet'"), ({"weights": {"kind": "high"}}, "ValueError")],
)
def test_a_wrong_setting_is_named_with_its_line(setting, problem):
    with pytest.raises(JobError, match=rf"test_layouts.py, line \d+: .*{problem}"):
        model_sessions(model_of(Message(sender="client", kind="a", layout=BODY, value=VALUE, **setting)), Side.CLIENT)


def test_a_value_from_the_model_replaces_all_the_words_of_its_field():
    message = Message(sender="client", kind="a", layout=BODY, value={"kind": 1, "text": b"hello big world"})
    (made,) = model_sessions(model_of(message), Side.CLIENT)
    assert FlatMessage(made.legs[0]).render(values={"text": b"X"}) == b"\1\1X"


def wrapped(decode, encode, inner=c.GreedyBytes):
    return c.Prefixed(c.Int16ub, c.Transformed(inner, decode, None, encode, None))


def adapted(inner, decode, encode):
    return c.ExprAdapter(inner, lambda value, _: decode(value), lambda value, _: encode(value))


def followed(*members):
    """A wrong size spoils the last byte."""
    return c.Struct(*members, "last" / c.Const(b"!"), c.Terminated)


WORD = {"text": b"word"}
NIBBLE_LENGTH = c.BitStruct("version" / c.Nibble, "n" / c.Nibble)


@pytest.mark.parametrize(
    ("layout", "value"),
    [
        (followed("x" / c.Prefixed(c.Int16ub, c.Compressed(BODY, "zlib"))), {"x": VALUE}),
        (followed("x" / c.Prefixed(c.Int16ub, c.Compressed(BODY, "gzip", 1))), {"x": VALUE}),
        (followed("x" / c.Prefixed(c.Int16ub, c.Compressed(c.Compressed(BODY, "zlib"), "hex"))), {"x": VALUE}),
        (followed("x" / wrapped(base64.urlsafe_b64decode, base64.urlsafe_b64encode, BODY)), {"x": VALUE}),
        (followed("text" / wrapped(cobs.decode, cobs.encode)), WORD),
        (followed("text" / adapted(c.Prefixed(c.Byte, c.GreedyBytes), base64.b64decode, base64.b64encode)), WORD),
        (followed("text" / adapted(c.CString("ascii"), bytes.fromhex, bytes.hex)), WORD),
        (followed("text" / c.PascalString(c.Byte, "utf-16-le")), {"text": "word"}),
        (followed("text" / c.PascalString(c.Byte, "utf16")), {"text": "word"}),
        (followed("text" / c.CString("utf-16-be")), {"text": "word"}),
        (followed("text" / c.PaddedString(40, "utf-16-le")), {"text": "word"}),
        (followed("text" / c.PaddedString(20, "ascii")), {"text": "word"}),
        (followed("text" / c.Aligned(4, c.Prefixed(c.Byte, c.GreedyBytes))), WORD),
        (
            followed(
                "x" / c.AlignedStruct(4, "n" / c.Rebuild(c.Byte, c.len_(c.this.text)), "text" / c.Bytes(c.this.n))
            ),
            {"x": WORD},
        ),
        (followed("n" / c.Byte, "text" / c.Bytes(c.this.n * 4)), {"n": 1, **WORD}),
        (followed("kind" / c.Byte, "n" / c.Byte, "text" / c.Bytes(c.this.n * 6 - 2)), {"n": 1, **VALUE}),
        (followed("text" / c.Prefixed(adapted(c.Byte, lambda n: n * 4, lambda n: n // 4), c.GreedyBytes)), WORD),
        (followed("head" / NIBBLE_LENGTH, "text" / c.Bytes(c.this.head.n)), {"head": {"version": 9, "n": 4}, **WORD}),
        (
            followed(
                "head" / c.ByteSwapped(c.BitStruct("kind" / c.BitsInteger(5), "n" / c.BitsInteger(11))),
                "text" / c.Bytes(c.this.head.n * 2),
            ),
            {"head": {"kind": 21, "n": 2}, **WORD},
        ),
        (
            followed("raw" / c.Prefixed(c.Byte, c.GreedyBytes), "x" / c.RestreamData(c.this.raw, BODY)),
            {"raw": b"\1\4word"},
        ),
        (
            followed(
                "raw" / c.Prefixed(c.Byte, c.GreedyBytes),
                "x" / c.RestreamData(lambda this: base64.b64decode(this.raw), BODY),
            ),
            {"raw": base64.b64encode(b"\1\4word")},
        ),
        (followed("x" / c.RestreamData(c.Prefixed(c.Byte, c.GreedyBytes), BODY)), b"\6\1\4word!"),
    ],
)
def test_construct_reads_a_field_that_grew_inside_its_wrappers(layout, value):
    assert "wordsssssssss" in str(layout.parse(sent(layout, value)))


def test_a_rebuilt_length_in_words_pads_what_it_counts():
    layout = c.Struct("n" / c.Rebuild(c.Byte, c.len_(c.this.text) // 4), TEXT)
    assert sent(layout, WORD) == b"\4wordsssssssss\0\0\0"


def test_an_offset_follows_its_target_when_what_lies_before_it_grows():
    layout = c.Struct(
        "at" / c.Byte, "n" / c.Byte, "far" / c.Pointer(c.this.at, c.Bytes(c.this.n)), "text" / c.CString("ascii")
    )
    assert layout.parse(sent(layout, b"\7\3word\0end")).far == b"end"
    assert layout.parse(sent(layout, b"\7\3word\0end", "far")).far == b"endsssssssss"


@pytest.mark.parametrize("name", ["md5", "sha1", "sha256"])
def test_a_hash_is_a_checksum_that_needs_no_plugin(name):
    layout = summed(c.Bytes(hashlib.new(name).digest_size), lambda data: hashlib.new(name, data).digest())
    (made,) = model_sessions(
        model_of(Message(sender="client", kind="a", layout=layout, value={"body": {"value": VALUE}})), Side.CLIENT
    )
    assert leaves(made.legs[0].tokens)[-1].rule.algorithm == name


@pytest.mark.parametrize("around", [lambda inner: inner, c.ByteSwapped])
def test_a_construct_bit_field_changes_alone(around):
    layout = around(c.BitStruct("urgent" / c.Flag, c.Padding(2), "kind" / c.BitsInteger(9), "rest" / c.Nibble))
    value = {"urgent": True, "kind": 5, "rest": 3}
    assert sent(layout, value, "kind", replace(b"\x01\xff")) == layout.build(value | {"kind": 511})


def test_a_value_from_the_model_is_given_for_bit_fields_as_it_is_sent():
    message = Message(sender="client", kind="a", layout=c.Struct("head" / NIBBLE_LENGTH), value=b"\x12")
    (made,) = model_sessions(model_of(message), Side.CLIENT)
    assert FlatMessage(made.legs[0]).render(values={"head": b"\x9a"}) == b"\x9a"


def scapy_layer(*fields):
    return type("Layer", (Packet,), {"fields_desc": [*fields, f.ByteField("last", 33)]})


def sized(kind=f.StrLenField, unit=1):
    return kind("text", "", length_from=lambda layer: layer.n * unit)


@pytest.mark.parametrize(
    "layer",
    [
        scapy_layer(f.FieldLenField("n", None, length_of="text"), f.PadField(sized(), 4)),
        scapy_layer(f.FieldLenField("n", None, length_of="text"), sized(f.StrLenFieldUtf16)),
        scapy_layer(f.StrNullFieldUtf16("text", "")),
        scapy_layer(f.BitField("kind", 5, 3), f.BitFieldLenField("n", None, 13, length_of="text"), sized()),
        scapy_layer(f.BitFieldLenField("n", None, 4, length_of="text"), f.BitField("kind", 0xABC, 12), sized()),
        scapy_layer(
            f.BitField("kind", 5, 3, tot_size=-2),
            f.BitFieldLenField("n", None, 13, length_of="text", end_tot_size=-2),
            sized(),
        ),
        scapy_layer(f.FieldLenField("n", None, length_of="text", adjust=lambda _, size: size // 4), sized(unit=4)),
    ],
)
def test_scapy_reads_a_field_that_grew_inside_its_wrappers(layer):
    before, after = layer(text="word"), layer(sent(layer(text="word"), None))
    text = after.text if isinstance(after.text, str) else after.text.decode()
    assert (text.rstrip("\0"), after.last, bytes(after.payload)) == ("wordsssssssss", 33, b"")
    assert after.fields.get("kind") == before.default_fields.get("kind")


def test_a_scapy_flag_changes_alone_and_the_checksum_follows():
    packet = IP(src="192.0.2.1", dst="192.0.2.2", frag=77)
    assert sent(packet, None, "flags", replace(b"\2")) == bytes(IP(src="192.0.2.1", dst="192.0.2.2", frag=77, flags=2))


def test_past_its_budget_a_layout_leaves_the_rest_to_inference_with_its_echoes():
    model = type("Own", (Model,), {"layout": lambda self, message: BODY})()
    ticket = bytes.fromhex("9a17c4e2b86df3a5")
    talk = flow(b">\1\2hi", b"<\3\x08" + ticket, b">\4\x08" + ticket)
    legs = refined(talk, model, Tokenizer([talk]).session, TokenBudget(1)).legs
    assert ["kind" in FlatMessage(leg).named for leg in legs] == [True, False, False]
    assert [echo.leg for _, echo in FlatMessage(legs[2]).echoes] == [1]
