import zlib

from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.session.edits import WHOLE_LEG, Edit, Repeat, Shift, Splice, append, replace, truncate
from fuzzproto.session.make_locator import locator_of
from fuzzproto.session.message_end import framed_extent
from fuzzproto.session.model import Echo
from fuzzproto.session.render import FlatMessage
from helpers import session, yaml_session

FRAME = """
    {id: 0, length: 1-6, as: u16be}, {id: 1, count: 2, as: u8},
    {id: 2, group: [{id: 3, blob: '07'}, {id: 4, length: 5, as: u8}, {id: 5, string: abc}]},
    {id: 6, checksum: 0-2, as: u32be, algorithm: crc32}"""


def flat(tokens):
    return FlatMessage(yaml_session(("client", tokens)).legs[0])


def frame(count, items):
    body = (len(items) + 5).to_bytes(2) + bytes([count]) + items
    return body + zlib.crc32(body).to_bytes(4)


def test_derived_tokens_are_filled_in():
    assert flat(FRAME).render() == frame(1, b"\x07\x03abc")


@given(st.binary(max_size=255))
def test_lengths_and_checksum_follow_an_edit(value):
    assert flat(FRAME).render([Edit(5, replace(value))]) == frame(1, b"\x07" + bytes([len(value)]) + value)


def test_a_repeated_group_is_repaired_inside_before_it_is_copied_and_counted():
    edits = [Edit(2, Repeat(3)), Edit(5, append(b"d"))]
    assert flat(FRAME).render(edits) == frame(3, b"\x07\x04abcd" * 3)
    assert flat(FRAME).render([Edit(2, Repeat(0))]) == frame(0, b"")


def test_a_corrupted_length_is_off_from_the_right_value_and_the_rest_is_repaired():
    assert flat(FRAME).render([Edit(4, Shift(1)), Edit(5, append(b"d"))]) == frame(1, b"\x07\x05abcd")


def test_truncating_the_whole_leg_repairs_nothing():
    assert flat(FRAME).render([Edit(WHOLE_LEG, truncate(5))]) == frame(1, b"\x07\x03abc")[:5]


def test_a_decimal_length_that_counts_itself_gains_a_digit():
    leg = flat("{id: 0, length: 0-1, as: decimal}, {id: 1, string: x}")
    assert leg.render([Edit(1, Splice(b"x", 9))]) == b"11" + b"x" * 9


def test_an_echo_takes_the_live_value_and_can_be_edited():
    legs = yaml_session(("server", "{id: 0, string: old}"), ("client", "{id: 0, echo: leg 1 token 0, text: old}")).legs
    echo = FlatMessage(legs[1])
    assert echo.render() == b"old"
    assert echo.render([Edit(0, append(b"!"))], {Echo(0, 0): b"fresh"}) == b"fresh!"


@given(st.binary(max_size=30), st.integers(0, 40), st.none() | st.integers(-40, 40), st.none() | st.integers(-40, 40))
def test_growth_predicts_the_size(data, size, start, end):
    splice = Splice(b"ab", size, start, end)
    assert len(splice.apply(data, None)) == len(data) + splice.growth(len(data))


def test_a_text_token_is_found_by_its_label_wherever_it_has_moved():
    leg = flat("{string: sid}, {delimiter: '='}, {id: 0, string: abc}, {delimiter: ;}")
    assert locator_of(leg, 0).find(b"X-New: 1\r\nsid=0123456789; path") == b"0123456789"
    assert locator_of(leg, 0).find(b"403 no") is None


def test_a_binary_token_is_found_behind_a_string_of_another_size():
    leg = flat("{length: 1, as: u8}, {id: 1, string: ab}, {length: 3, as: u8}, {id: 3, blob: '0102'}, {blob: ff}")
    assert locator_of(leg, 3).find(b"\x05hello\x03\x07\x08\x09\xff") == b"\x07\x08\x09"


def test_a_value_is_found_by_its_type_among_other_elements():
    leg = flat(
        "{blob: 99}, {group: [{blob: 01}, {length: 1, as: u8}, {id: 1, string: ab}]},"
        "{group: [{blob: 02}, {length: 2, as: u8}, {id: 2, blob: aabb}]}"
    )
    assert locator_of(leg, 2).find(b"\x99\x07\x01x\x02\x03abc\x01\x00") == b"abc"


def test_a_live_message_ends_where_its_length_says():
    assert framed_extent(flat(FRAME))(frame(2, b"\x07\x00\x07\x00") + b"next", 0) == 11
    http = FlatMessage(session(b"<HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello").legs[0])
    live = b"HTTP/1.1 404 No\r\ncontent-length: 12\r\nX: y\r\n\r\n"
    assert framed_extent(http)(live, 0) == len(live) + 12
    assert framed_extent(http)(live[:-2], 0) is None
