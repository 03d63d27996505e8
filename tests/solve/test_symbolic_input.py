import struct
import zlib

from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.sites import Seeds
from fuzzproto.process.stepping.reads import SocketRead
from fuzzproto.session.case import Move
from fuzzproto.session.edits import WHOLE_LEG, Edit, append
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage
from fuzzproto.solve.symbolic_input import symbolic_input_of
from fuzzproto.solve.symbolize_reads import InputLocator
from helpers import session, yaml_session


def framed(text):
    body = struct.pack(">BH", 0x81, len(text)) + text
    return body + struct.pack(">I", zlib.crc32(body))


def fields_of(talk):
    return MutationIndex(Seeds([talk], Side.CLIENT, False), [[FlatMessage(leg) for leg in talk.legs]])[0, 0]


def symbolic_input(fields, move=None, added=b""):
    move = move or Move(0, 0)
    pieces = fields.flat.resolve(move.edits)
    return symbolic_input_of(fields, move, b"".join(pieces) + added, pieces)


FRAMED = fields_of(session(b">" + framed(b"first message"), b"<ok\n"))


def test_values_are_free_a_length_is_fixed_and_a_checksum_is_computed():
    found = symbolic_input(FRAMED)
    assert found.free == [0, *range(3, 16)] and found.computed == {16, 17, 18, 19}


def test_what_a_plugin_adds_is_computed():
    assert symbolic_input(FRAMED, added=b"mac").computed == set(range(16, 23))


def test_a_frozen_token_and_the_terminator_stay():
    tokens = '{string: GET, frozen: true}, {delimiter: " "}, {string: it}, {delimiter: "\\r\\n"}'
    found = symbolic_input(fields_of(yaml_session(("client", tokens))))
    assert found.free == [3, 4, 5] and not found.computed


@given(st.dictionaries(st.integers(3, 15), st.binary(max_size=3), min_size=1))
def test_a_solution_changes_its_own_bytes_and_is_repaired(replacements):
    found = symbolic_input(FRAMED)
    text = b"".join(replacements.get(offset, found.data[offset : offset + 1]) for offset in range(3, 16))
    assert FRAMED.flat.render(found.edited(FRAMED, Move(0, 0), replacements).edits) == framed(text)


def test_an_edited_group_is_one_value():
    fields = fields_of(session(b">GET it\n"))
    move = Move(0, 0, (Edit(WHOLE_LEG, append(b"more")),))
    assert fields.flat.render(symbolic_input(fields, move).edited(fields, move, {8: b"!"}).edits) == b"GET it\nm!re"


def read(data, start=0, descriptor=3, is_peek=False):
    return SocketRead(descriptor, [range(start, start + len(data))], data, is_peek)


@given(st.sets(st.integers(1, 10)))
def test_a_leg_is_located_however_it_is_read(cuts):
    leg, placed, locator = b"hello world", {}, InputLocator(b"hello world")
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        assert not locator.locate(read(b"noise", descriptor=4))
        placed |= locator.locate(read(leg[start:end], 100 + start))
    assert placed == {offset: 100 + offset for offset in range(len(leg))}
    assert not locator.locate(read(leg))


def test_a_leg_is_found_among_others_and_after_a_peek_or_a_false_start():
    locator = InputLocator(b"MT-two")
    assert locator.locate(read(b"MT-")) and not locator.locate(read(b"one"))
    assert len(locator.locate(read(b"MT-two", is_peek=True))) == 6
    assert locator.locate(read(b"MT-twiMT-twoMT-three")) == {offset: 6 + offset for offset in range(6)}
