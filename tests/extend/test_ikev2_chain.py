"""How the plugin ikev2 links the model's payloads after a mutation."""

from dataclasses import replace as with_changes

import pytest
from fuzzproto.plugins.ikev2 import Initiator
from fuzzproto.plugins.ikev2.keys import NO_KEYS
from fuzzproto.protocols.ikev2.chain import ENCRYPTED, payloads_of, walk

from fuzzproto.extend import secrets
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.registry import Extensions
from fuzzproto.infer.layouts.conversations import model_sessions
from fuzzproto.infer.plugin_fields import marked
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import Edit, Repeat, Shift, replace
from fuzzproto.session.load import load_sessions
from fuzzproto.session.materialize import materialize
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage

INIT, AUTH, GOODBYE = 0, 2, 4
DROP, TWICE = Repeat(0), Repeat(2)


@pytest.fixture(autouse=True)
def psk(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.setenv("FUZZPROTO_IKE_PSK", "key")


def new_pipeline():
    return PluginPipeline([Initiator], Side.CLIENT, 500, "seed")


@pytest.fixture(scope="module")
def conversation():
    return marked(model_sessions(Extensions().model("ikev2"), Side.CLIENT)[5], new_pipeline(), Side.CLIENT)


def links(message):
    """Every link that is followed from the header, or from the encrypted payload after its integrity is checked."""
    first, chain = message[16], list(payloads_of(message))
    if first == ENCRYPTED:
        first = message[28]
        chain = list(walk(first, NO_KEYS.ours.decrypt(message[:32], message[32:])))
    return [first, *(payload.following for payload in chain)]


def sent(flat, edits=(), pipeline=None):
    return (pipeline or new_pipeline()).render(flat, edits, None, 0, None)


@pytest.mark.parametrize(
    ("leg", "changes", "wanted"),
    [
        (INIT, {}, [33, 34, 40, 41, 41, 41, 43, 0]),
        (INIT, {"SA payload": DROP}, [34, 40, 41, 41, 41, 43, 0]),
        (INIT, {"key exchange payload": TWICE, "vendor ID payload": DROP}, [33, 34, 34, 40, 41, 41, 41, 0]),
        (INIT, {"notification payload": DROP, "vendor ID payload": TWICE}, [33, 34, 40, 41, 41, 43, 43, 0]),
        (INIT, {"next payload": replace(b"\x2b"), "key exchange payload": DROP}, [33, 43, 41, 41, 41, 43, 0]),
        (INIT, {"first payload type": replace(b"\x2b"), "SA payload": DROP}, [43, 40, 41, 41, 41, 43, 0]),
        (AUTH, {"initiator ID payload": DROP}, [39, 41, 0]),
        (AUTH, {"AUTH payload": TWICE, "notification payload": DROP}, [35, 39, 39, 0]),
        (AUTH, {"next payload": replace(b"\0")}, [35, 0]),
        (AUTH, {"first inner payload": Shift(1), "initiator ID payload": DROP}, [36, 41, 0]),
        (AUTH, {"encrypted payloads": TWICE}, [35, 39, 41, 0]),
        (AUTH, {"encrypted": DROP}, [0]),
        (GOODBYE, {"deletion payload": DROP}, [0]),
        (GOODBYE, {"deletion payload": TWICE}, [42, 42, 0]),
    ],
)
def test_links_follow_the_payloads_unless_they_are_mutated(conversation, leg, changes, wanted):
    flat = FlatMessage(conversation.legs[leg])
    edits = [Edit(flat.named[name].id, change) for name, change in changes.items()]
    message = sent(flat, edits)
    assert links(message) == wanted and int.from_bytes(message[24:28]) == len(message)
    if "encrypted payloads" not in changes:  # a session file would spread that edit over the payloads
        finding = with_changes(conversation.legs[leg], tokens=materialize(flat, edits, for_plugins=True))
        (stored,) = load_sessions(dump_sessions([with_changes(conversation, legs=(finding,))]).encode(), "finding")
        assert links(sent(FlatMessage(stored.legs[0]))) == wanted


def test_a_session_from_before_the_repair_keeps_its_cases(conversation):
    text = dump_sessions([conversation]).replace("first payload type", "first payload")
    flat = FlatMessage(load_sessions(text.encode(), "old")[0].legs[AUTH])
    assert links(sent(flat, [Edit(flat.named["AUTH payload"].id, DROP)])) == [35, 39, 0]


@pytest.mark.parametrize(("announced", "added"), [(16418, []), (16404, [33, 44, 45])])
def test_a_child_sa_is_added_unless_the_responder_can_do_without(conversation, announced, added):
    pipeline, notification = new_pipeline(), b"\0\0\0\x08\0\0" + announced.to_bytes(2)
    pipeline.read([bytes(16) + b"\x29\x20\x22\x20" + bytes(7) + b"\x24" + notification])
    assert links(sent(FlatMessage(conversation.legs[AUTH]), (), pipeline)) == [35, 39, 41, *added, 0]
    assert links(sent(FlatMessage(conversation.legs[GOODBYE]), (), pipeline)) == [42, 0]
