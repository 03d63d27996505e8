"""Labels, criteria and spreadsheet cells."""

import re

from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.oracles.registry import ORACLES
from fuzzproto.report.labels import leg_name
from fuzzproto.report.scope import CHECKS
from fuzzproto.report.transactions import _as_text
from helpers import GAUGE_TALK, LEDGER_TALK, session, yaml_session


def test_every_check_has_a_criterion():
    assert list(CHECKS) == [oracle.name for oracle in ORACLES]


def test_a_text_goes_by_its_start_and_a_binary_message_by_its_type():
    assert leg_name(session(*LEDGER_TALK), 1) == "NAME bob\\n"
    first, second = (leg_name(session(*GAUGE_TALK), leg) for leg in (0, 2))
    assert (first, second) == ("type 0x01, 18 bytes", "type 0x02, 21 bytes")


def test_a_dissectors_name_for_the_type_is_used():
    tokens = '{blob: "0001", name: mbtcp.trans_id}, {blob: "03", name: modbus.func_code}'
    assert leg_name(yaml_session(("client", tokens)), 0) == "modbus.func_code 0x03, 3 bytes"


@given(st.text('=+-@;,"\n\t\r a'))
def test_no_part_of_a_cell_starts_a_formula(cell):
    for part in re.split("[;\n\t\r]", _as_text(cell)):
        assert not part.lstrip(' "').startswith(("=", "+", "-", "@"))
