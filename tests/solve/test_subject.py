import struct
import zlib

from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.process.stepping.reads import Read
from fuzzproto.session.case import Move
from fuzzproto.session.edits import WHOLE_LEG, Edit, append
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage
from fuzzproto.solve.subject import subject_of
from fuzzproto.solve.symbols import Arrival
from helpers import session, yaml_session


def framed(text):
    body = struct.pack(">BH", 0x81, len(text)) + text
    return body + struct.pack(">I", zlib.crc32(body))


def stock_of(talk):
    return MutationIndex(Seeds([talk], Side.CLIENT, False), [[FlatMessage(leg) for leg in talk.legs]])[0, 0]


def subject(fields, move=None, added=b""):
    move = move or Move(0, 0)
    pieces = fields.flat.resolve(move.edits)
    return subject_of(fields, move, b"".join(pieces) + added, pieces)


FRAMED = stock_of(session(b">" + framed(b"first message"), b"<ok\n"))


def test_values_are_free_a_length_is_fixed_and_a_checksum_is_sealed():
    found = subject(FRAMED)
    assert found.free == [0, *range(3, 16)] and found.sealed == {16, 17, 18, 19}


def test_what_a_plugin_adds_is_sealed():
    assert subject(FRAMED, added=b"mac").sealed == set(range(16, 23))


def test_a_frozen_token_and_the_terminator_stay():
    tokens = '{string: GET, frozen: true}, {delimiter: " "}, {string: it}, {delimiter: "\\r\\n"}'
    found = subject(stock_of(yaml_session(("client", tokens))))
    assert found.free == [3, 4, 5] and not found.sealed


@given(st.dictionaries(st.integers(3, 15), st.binary(max_size=3), min_size=1))
def test_a_solution_changes_its_own_bytes_and_is_repaired(replacements):
    found = subject(FRAMED)
    text = b"".join(replacements.get(offset, found.data[offset : offset + 1]) for offset in range(3, 16))
    assert FRAMED.flat.render(found.edited(FRAMED, Move(0, 0), replacements).edits) == framed(text)


def test_an_edited_group_is_one_value():
    fields = stock_of(session(b">GET it\n"))
    move = Move(0, 0, (Edit(WHOLE_LEG, append(b"more")),))
    assert fields.flat.render(subject(fields, move).edited(fields, move, {8: b"!"}).edits) == b"GET it\nm!re"


def read(data, start=0, descriptor=3, is_peek=False):
    return Read(descriptor, [range(start, start + len(data))], data, is_peek)


@given(st.sets(st.integers(1, 10)))
def test_a_leg_is_placed_however_it_is_read(cuts):
    leg, placed, arrival = b"hello world", {}, Arrival(b"hello world")
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        assert not arrival.place(read(b"noise", descriptor=4))
        placed |= arrival.place(read(leg[start:end], 100 + start))
    assert placed == {offset: 100 + offset for offset in range(len(leg))}
    assert not arrival.place(read(leg))


def test_a_leg_is_found_among_others_and_after_a_peek_or_a_false_start():
    arrival = Arrival(b"MT-two")
    assert arrival.place(read(b"MT-")) and not arrival.place(read(b"one"))
    assert len(arrival.place(read(b"MT-two", is_peek=True))) == 6
    assert arrival.place(read(b"MT-twiMT-twoMT-three")) == {offset: 6 + offset for offset in range(6)}
