"""A standalone script computes the bytes that fuzzproto would send."""

import ast
import inspect
import sys
from dataclasses import replace
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.sites import Seeds
from fuzzproto.report.bundle import runtime
from fuzzproto.report.bundle.checksum_source import checksum_source
from fuzzproto.report.bundle.script import (
    _CLIENT_MODULES,
    _COMMON_MODULES,
    _OPTIONAL_MODULES,
    _SERVER_MODULES,
    _TRANSPORT_CODE,
    _modules_for,
)
from fuzzproto.report.bundle.script_steps import _StepWriter, short_repr
from fuzzproto.session.checksums import CHECKSUM_NAMES, checksum_named
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import Edit, append
from fuzzproto.session.load import load_sessions
from fuzzproto.session.make_locator import locator_of
from fuzzproto.session.materialize import materialize
from fuzzproto.session.model import Echo, Leg, Side, joined
from fuzzproto.session.render import FlatMessage
from helpers import yaml_session

FRAME = yaml_session(
    (
        "client",
        "{id: 0, length: 1-6, as: u16be}, {id: 1, count: 2, as: u8},"
        "{id: 2, group: [{id: 3, blob: '07'}, {id: 4, length: 5, as: varint}, {id: 5, string: abc}]},"
        "{id: 6, checksum: 0-2, as: u16le, algorithm: crc16-modbus}",
    )
)
FLAT = FlatMessage(FRAME.legs[0])
PLAN = Plan(Seeds([FRAME], Side.CLIENT, True), PlanSettings(seed=1))
BY_NAME = [*_CLIENT_MODULES, *_SERVER_MODULES, *(name for code in _TRANSPORT_CODE.values() for name in code.modules)]
EMBEDDED = [*_OPTIONAL_MODULES, *_COMMON_MODULES, *map(import_module, BY_NAME)]
LIBRARIES = {
    "fuzzproto.session.cobs_encoding": {"cobs"},
    "fuzzproto.transport.dtls_layer": {"OpenSSL", "OpenSSL._util"},
    "fuzzproto.transport.serial_line": {"serial"},
}


def evaluated(source):
    """Evaluates a piece of a conversation with only the modules that its script would embed."""
    modules = [*_modules_for(source), runtime]
    return eval(source, {name: value for module in modules for name, value in vars(module).items()})


def sent_by_script(tokens, taken):
    peer = runtime.ScriptPeer(timeout=0)
    peer.taken = taken
    return runtime.assemble(evaluated(f"[{', '.join(_StepWriter(None, set())._parts(0, tokens))}]"), peer)


@given(st.integers(0, 5000))
def test_edits_materialized_in_tokens_or_a_script_give_the_same_bytes(number):
    for move in PLAN[number].connections[0]:
        expected, tokens = FLAT.render(move.edits), materialize(FLAT, move.edits)
        assert joined(tokens) == b"".join(FlatMessage(Leg(Side.CLIENT, tokens)).resolve()) == expected
        if len(expected) < 2000:  # the script's CRC goes bit by bit
            assert sent_by_script(tokens, {}) == expected


LAYERED = yaml_session(
    ("server", "{id: 0, string: old}"),
    (
        "client",
        "{id: 0, length: 2-9, as: quic, unit: 2}, {id: 1, length: 3-5, as: bcd},"
        "{id: 2, encoding: cobs, group: ["
        "  {id: 3, encoding: bits 3 5, group: [{number: 1, as: u8}, {number: 2, as: u8}]},"
        "  {id: 4, length: 5, as: u8},"
        "  {id: 5, encoding: base64, group: [{id: 6, echo: leg 1 token 0, text: old},"
        "    {id: 7, encoding: blocks 4 crc16-dnp u16le, group: [{id: 8, string: abcdef}]}]}]},"
        "{id: 9, padding: 0-2, to: 4}",
    ),
)
LAYERED_PLAN = Plan(Seeds([LAYERED], Side.CLIENT, True), PlanSettings(seed=1))


@given(st.integers(0, 5000))
def test_edits_in_encoded_groups_give_the_same_bytes_in_a_session_file_or_a_script(number):
    flat = FlatMessage(LAYERED.legs[1])
    for move in LAYERED_PLAN[number].connections[0]:
        if len(expected := flat.render(move.edits)) < 2000:
            tokens = materialize(flat, move.edits)
            text = dump_sessions([replace(LAYERED, legs=(LAYERED.legs[0], Leg(Side.CLIENT, tokens)))])
            assert load_sessions(text.encode(), "test")[0].legs[1].data == expected == sent_by_script(tokens, {})


def test_a_script_encodes_a_live_value():
    flat, edits = FlatMessage(LAYERED.legs[1]), [Edit(8, append(b"x" * 30))]
    expected = flat.render(edits, {Echo(0, 0): b"a longer ticket"})
    assert sent_by_script(materialize(flat, edits), {"leg 1 token 0": b"a longer ticket"}) == expected


def test_a_script_finds_a_value_in_an_encoded_reply():
    flat = FlatMessage(LAYERED.legs[1])
    live = flat.render([Edit(8, append(b"x" * 30))])
    assert evaluated(short_repr(locator_of(flat, 8))).find(live) == b"abcdef" + b"x" * 30


@pytest.mark.parametrize(
    "name", [*CHECKSUM_NAMES, "double-sha256-32", "crc24:poly=5d6dcb:init=12:reflected", "crc8:poly=6"]
)
def test_every_checksum_can_be_computed_without_a_library(name):
    data = bytes(range(255, 0, -3))
    assert evaluated(checksum_source(name))(data) == checksum_named(name).compute(data)


@given(st.binary(max_size=200), st.integers(0, 10**6))
def test_lengths_and_checksums_follow_fresh_echoes(ticket, number):
    request = (
        "{id: 0, length: 0-3, as: decimal}, {id: 1, echo: leg 1 token 0, text: abc},"
        "{id: 2, echo: leg 1 token 1, text: '8', as: decimal, plus: 1},"
        "{id: 3, checksum: 0-3, as: u16be, algorithm: internet}"
    )
    talk = yaml_session(("server", "{id: 0, string: abc}, {id: 1, number: 7}"), ("client", request))
    flat, digits = FlatMessage(talk.legs[1]), b"%d" % number
    expected = flat.render(echoed={Echo(0, 0): ticket, Echo(0, 1, plus=1): digits})
    assert sent_by_script(materialize(flat, ()), {"leg 1 token 0": ticket, "leg 1 token 1": digits}) == expected


@pytest.mark.parametrize("module", EMBEDDED, ids=lambda module: module.__name__)
def test_embedded_code_imports_only_the_standard_library_and_other_embedded_code(module):
    allowed = {*sys.stdlib_module_names, "collections.abc", "urllib.parse", *(each.__name__ for each in EMBEDDED)}
    allowed |= LIBRARIES.get(module.__name__, set())
    for node in ast.walk(ast.parse(inspect.getsource(module), feature_version=(3, 10))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert getattr(node, "module", node.names[0].name) in allowed
            assert node.lineno == node.end_lineno  # a script gathers its imports line by line
