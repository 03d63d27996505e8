"""A standalone script computes the bytes that fuzzproto would send."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.report.bundle import runtime
from fuzzproto.report.bundle.script import _checksum, _parts
from fuzzproto.session.checksums import CHECKSUMS
from fuzzproto.session.materialize import materialize
from fuzzproto.session.model import Leg, Side, joined
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.sums import SUMS
from helpers import yaml_session

FRAME = yaml_session(
    (
        "client",
        "{id: 0, length: 1-6, as: u16be}, {id: 1, count: 2, as: u8},"
        "{id: 2, group: [{id: 3, blob: '07'}, {id: 4, length: 5, as: varint}, {id: 5, string: abc}]},"
        "{id: 6, checksum: 0-2, as: u16le, algorithm: crc16-modbus}",
    )
)
LAYOUT = FlatMessage(FRAME.legs[0])
PLAN = Plan(Seeds([FRAME], Side.CLIENT, True), PlanSettings(seed=1))
NAMES = {**vars(runtime), "SUMS": SUMS}


@given(st.integers(0, 5000))
def test_edits_baked_into_tokens_or_a_script_give_the_same_bytes(number):
    for move in PLAN[number].connections[0]:
        expected, tokens = LAYOUT.render(move.edits), materialize(LAYOUT, move.edits)
        assert joined(tokens) == b"".join(FlatMessage(Leg(Side.CLIENT, tokens)).resolve()) == expected
        if len(expected) < 2000:  # the script's CRC goes bit by bit
            assert runtime.render([eval(part, NAMES) for part in _parts(tokens)], {}) == expected


@pytest.mark.parametrize("name", CHECKSUMS)
def test_every_checksum_can_be_computed_without_a_library(name):
    data = bytes(range(255, 0, -3))
    assert eval(_checksum(name), NAMES)(data) == CHECKSUMS[name].compute(data)
