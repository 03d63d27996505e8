"""The plugin snmpv3 without a network, on a SET that net-snmp has recorded with SHA-1 and AES-128."""

import pytest
from fuzzproto.plugins.snmpv3 import SnmpV3
from fuzzproto.plugins.snmpv3.algorithms import AUTH_PROTOCOLS, PRIV_PROTOCOLS, localized_key, master_key
from fuzzproto.plugins.snmpv3.message import read_message
from fuzzproto.plugins.snmpv3.security import UsmPasswords, opened, signed
from hypothesis import given
from hypothesis import strategies as st

from fuzzproto import JobError
from fuzzproto.api.inputs import Conversation, InputOptions
from fuzzproto.api.plugin_choice import with_picked_plugins
from fuzzproto.api.seeds import sessions_of
from fuzzproto.extend import secrets
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.registry import Extensions
from fuzzproto.mutate.sites import sites_of
from fuzzproto.session.edits import WHOLE_LEG, Edit, replace
from fuzzproto.session.model import Kind, Side, TransportType
from fuzzproto.session.render import FlatMessage
from helpers import flow
from snmp_peers import PASSWORD, PRIVACY_PASSWORD

DISCOVERY = bytes.fromhex(
    "303e020103301102042c120f41020300ffe30401040201030410300e0400020100020100040004000400301404000400a00e02044fbc9e71"
    "0201000201003000"
)
REPORT = bytes.fromhex(
    "3071020103301102042c120f41020300ffe30401000201030421301f041180001f8880f92c6c583118346b00000000020101020104040004"
    "0004003036041180001f8880f92c6c583118346b000000000400a81f02044fbc9e710201000201003011300f060a2b060106030f01010400"
    "410101"
)
REQUEST = bytes.fromhex(
    "308192020103301102042c120f40020300ffe304010702010304383036041180001f8880f92c6c583118346b000000000201010201040403"
    "626f62040c774fb0bb5aa044a67d570f6d0408b4b532d26f4162d604401f44f0c20b4ecfbd28db671135a4c2e2df1709d540c824da28d565"
    "235f6973eee2c9eaa51f3172ced230a6b2a9ec55cd277d7ae4c7f0a6e3681a50547ee74cfd"
)
RESPONSE = bytes.fromhex(
    "308192020103301102042c120f40020300ffe304010302010304383036041180001f8880f92c6c583118346b000000000201010201040403"
    "626f62040c4c5166745df29d3a5e1715de040869e8ca52f05c6ccf0440d68fbafeb400801db10545665cf887f6bd8a45c5e75f99aa7f55ee"
    "16354bd89c14fb342a0d1a777cb4d570e92e3a8bef6718a1ee1d8c815f67d00ed311e3ee19"
)
V2C = bytes.fromhex("302602010104067075626c6963a019020401020304020100020100300b300906052b060102010500")
ENGINE_ID = bytes.fromhex("80001f8880f92c6c583118346b00000000")
PASSWORDS = UsmPasswords(PASSWORD.encode(), PRIVACY_PASSWORD.encode())
RFC_ENGINE_ID = (2).to_bytes(12)


@pytest.fixture(autouse=True)
def passwords(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.setenv("FUZZPROTO_PASSWORD", PASSWORD)
    monkeypatch.setenv("FUZZPROTO_PRIVACY_PASSWORD", PRIVACY_PASSWORD)


def conversation(*messages):
    turns = (b"><"[at % 2 :][:1] + message for at, message in enumerate(messages))
    return [Conversation(1, flow(*turns, transport=TransportType.UDP))]


def first_leg(*messages, note=pytest.fail):
    recorded = conversation(*messages)
    (session,) = sessions_of(recorded, recorded, InputOptions(extensions=Extensions(("snmpv3",))), note)
    return FlatMessage(session.legs[0])


class Manager:
    def __init__(self, *replies, leg=None):
        self.leg, self.pipeline = leg or first_leg(REQUEST, RESPONSE), PluginPipeline([SnmpV3], Side.CLIENT, 161, "1")
        for reply in replies:
            self.send()
            self.hear(reply)

    def send(self, *edits):
        return self.pipeline.render(self.leg, edits, None, 0, None)

    def hear(self, reply, recorded=()):
        return self.pipeline.read(self.pipeline.unwrapped(reply, True), recorded)


def plain(data):
    result = opened(read_message(data), PASSWORDS)
    assert result.is_verified and result.is_decrypted
    return read_message(result.plain)


def report(counter, boots=1, is_signed=False):
    data = REPORT.replace(b"\x01\x04\x00\x41", bytes([1, counter, 0, 0x41]))
    message = read_message(data)
    message = read_message(message.with_field(message.boots, bytes([boots])))
    if not is_signed:
        return message.data
    message = read_message(message.with_field(message.flag_bytes, b"\x01"))
    blank = read_message(message.rebuilt(bytes(12), b"", data[message.scoped_pdu]))
    return signed(blank, AUTH_PROTOCOLS[b"SHA-1"], PASSWORDS.auth, ENGINE_ID)


@pytest.mark.parametrize(
    ("hash_name", "master", "localized"),
    [
        ("md5", "9faf3283884e92834ebc9847d8edd963", "526f5eed9fcce26f8964c2930787d82b"),
        ("sha1", "9fb5cc0381497b3793528939ff788d5d79145211", "6695febc9288e36282235fc7151f128497b38f3f"),
    ],
)
def test_the_keys_of_rfc_3414_appendix_a3(hash_name, master, localized):
    assert master_key(hash_name, b"maplesyrup").hex() == master
    assert localized_key(hash_name, b"maplesyrup", RFC_ENGINE_ID).hex() == localized


def test_the_longer_key_of_draft_reeder_appendix_b():
    key = PRIV_PROTOCOLS[b"AES-256-C"].key("md5", b"maplesyrup", RFC_ENGINE_ID)
    assert key.hex() == "526f5eed9fcce26f8964c2930787d82b79eff44a90650ee0a3a40abfac5acc12"


@pytest.mark.parametrize(
    ("messages", "side", "picked"),
    [((DISCOVERY, REPORT), Side.CLIENT, ("snmpv3",)), ((REQUEST,), Side.SERVER, ()), ((V2C, V2C), Side.CLIENT, ())],
)
def test_it_is_picked_only_for_a_manager_of_version_3(messages, side, picked):
    assert with_picked_plugins(conversation(*messages), InputOptions(side=side), print).extensions.given == picked


def test_version_2_passes_through():
    manager = Manager(leg=first_leg(V2C, V2C))
    assert manager.send() == V2C and manager.hear(V2C) is None


def test_the_engine_is_discovered_first_and_replaces_the_recorded_one():
    manager, live_id = Manager(), ENGINE_ID[:-4] + b"live"
    discovery = read_message(manager.send())
    assert discovery.data[discovery.engine_id] == b"" and discovery.pdu()
    assert manager.hear(report(4, boots=9).replace(ENGINE_ID, live_id)).word == "resend"
    sent = plain(manager.send())
    assert sent.data.count(live_id) == 2 and sent.clock == (9, 4) and sent.data.endswith(b"server room")


def test_a_new_clock_is_taken_from_a_signed_report_and_only_once():
    manager = Manager(REPORT)
    manager.send()
    assert manager.hear(report(2, boots=5, is_signed=True)).word == "resend"
    assert plain(manager.send()).clock == (5, 4)
    assert "notInTimeWindows" in manager.hear(report(2, boots=5, is_signed=True)).reason


@pytest.mark.parametrize("name", ["", "engine time", "user name", "salt", "max size"])
def test_a_mutated_field_is_encrypted_and_signed_with_all_lengths_right(name):
    manager = Manager(REPORT)
    value = b"\x01\x02" if name in ("engine time", "max size") else b"A" * 300
    token = manager.leg.named[name] if name else manager.leg.leaves[-1]
    sent = manager.send(Edit(token.id, replace(value)))
    assert b"server" not in sent and plain(sent).pdu()
    assert value in (sent if name else plain(sent).data)


def test_the_request_id_is_a_number_although_the_reply_echoes_it():
    (request_id,) = (leaf for leaf in first_leg(DISCOVERY, REPORT).leaves if leaf.data == b"\x4f\xbc\x9e\x71")
    assert request_id.kind is Kind.NUMBER


def test_the_value_is_mutated_before_the_header():
    assert sites_of(first_leg(REQUEST, RESPONSE), datagrams=True)[0].info.data in b"server room"


def test_a_mutated_signature_stays_wrong():
    manager = Manager(REPORT)
    assert b"A" * 12 in manager.send(Edit(manager.leg.named["signature"].id, replace(b"A" * 12)))


def test_the_passwords_are_stretched_once():
    Manager(REPORT, RESPONSE)
    misses = master_key.cache_info().misses
    Manager(REPORT, RESPONSE)
    assert master_key.cache_info().misses == misses


def test_an_error_is_a_rejection_unless_the_recording_has_it():
    manager = Manager(REPORT)
    manager.send()
    assert manager.hear(RESPONSE)[:2] == ("accept", "a response with the type 04")
    not_writable = REPORT.replace(b"\xa8", b"\xa2").replace(b"\x9e\x71\x02\x01\x00", b"\x9e\x71\x02\x01\x11")
    assert manager.hear(not_writable)[:3] == ("reject", "the agent answers with the error notWritable", False)
    assert manager.hear(not_writable, [not_writable]).word == "accept"
    assert "FUZZPROTO_PASSWORD is wrong" in manager.hear(report(5)).reason
    assert "wrong signature" in manager.hear(RESPONSE.replace(b"\x4c\x51", b"\0\0")).reason


@pytest.mark.parametrize("wrong", [["PASSWORD"], ["PRIVACY_PASSWORD"], ["PASSWORD", "PRIVACY_PASSWORD"]])
def test_each_password_that_does_not_fit_the_recording_gets_one_warning(wrong, monkeypatch):
    for name in wrong:
        monkeypatch.setenv(f"FUZZPROTO_{name}", "another one")
    warnings = []
    manager = Manager(leg=first_leg(REQUEST, RESPONSE, note=warnings.append))
    assert all(f"FUZZPROTO_{name} is wrong" in each for name, each in zip(wrong, warnings, strict=True))
    manager.send()
    assert manager.hear(REPORT).word == ("reject" if "PRIVACY_PASSWORD" in wrong else "resend")


def test_what_cannot_be_played_is_named():
    trap = read_message(REQUEST).with_field(read_message(REQUEST).flag_bytes, b"\x03").replace(b"\x1f\x44", b"??")
    with pytest.raises(JobError, match="the trap cannot be decrypted"):
        Manager(leg=first_leg(trap, note=print)).send()
    with pytest.raises(JobError, match="cannot play the agent"):
        PluginPipeline([SnmpV3], Side.SERVER, 161).render(first_leg(DISCOVERY), (), None, 0, None)


def test_damaged_messages_raise_nothing():
    leg = first_leg(REQUEST, RESPONSE)

    @given(st.sampled_from([REPORT, RESPONSE, leg.recorded]), st.integers(0, 150), st.integers(0, 9), st.binary())
    def check(message, at, size, put):
        manager, damaged = Manager(REPORT, leg=leg), message[:at] + put + message[at + size :]
        assert len(manager.send(Edit(WHOLE_LEG, replace(damaged)))) == len(damaged)
        manager.hear(damaged)
        manager.pipeline.unwrapped(damaged, False)
        manager.pipeline.plugins[0].fields(damaged)
        manager.send()

    check()
