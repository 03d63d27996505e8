import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.errors import JobError
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.load import load_sessions
from helpers import session, yaml_session

HEAD = "version: 1\nsessions:\n- transport: tcp\n  legs:\n  - from: client\n    tokens:\n"
messages = st.one_of(
    st.binary(min_size=1, max_size=200),
    st.text(min_size=1).map(str.encode),
    st.text(alphabet="ab 019:=#'\"\\{}[]-\r\n\t\x85\u2028é", min_size=1).map(str.encode),
)


def load(text):
    return load_sessions(text if isinstance(text, bytes) else text.encode(), "s.yaml")


@given(st.lists(messages, min_size=1, max_size=4))
def test_any_conversation_comes_back_exactly(payloads):
    original = session(*(b"><"[number % 2 :][:1] + payload for number, payload in enumerate(payloads)))
    (loaded,) = load(dump_sessions([original]))
    assert loaded == original
    assert b"".join(leg.data for leg in loaded.legs) == b"".join(payloads)


def test_every_relation_survives_a_round_trip():
    original = yaml_session(
        ("server", "{id: 0, blob: ff00}, {id: 1, number: 513, as: u16le}, {id: 2, number: 00ff, as: hex}"),
        (
            "client",
            "{id: 0, echo: leg 1 token 0, hex: ff00, name: nonce}, {id: 1, length: 0-2, as: varint, plus: -1},"
            "{id: 2, count: 0-1, as: u8}, {id: 3, checksum: 0-2, as: u8, algorithm: sum8}",
        ),
    )
    assert [leg.data for leg in original.legs] == [b"\xff\0\x01\x0200ff", b"\xff\0\x03\x02\x04"]
    assert load(dump_sessions([original])) == [original]


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_unquoted_values_mean_what_they_say_however_the_file_is_saved(saved):
    tokens = "    - string: no\n    - number: 010\n    - string: 1.10\n    - blob: 0010\n    - string: null\n"
    tokens += '    - {number: 010, as: u8}\n    - string: "é\\r\\n"\n'
    assert load(saved(HEAD + tokens))[0].legs[0].data == b"no0101.10\x00\x10null\x0a\xc3\xa9\r\n"


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ("- {strng: a}", "line 7.*unknown key 'strng'; did you mean 'string'"),
        ("- {blob: xyz}", "line 7.*pairs of hex digits"),
        ("- {string: a}\n    - {length: 9, as: u8}", "line 8.*no token with id 9"),
        ("- {id: 1, string: a}\n    - {id: 1, string: b}", "line 8.*used twice"),
        ("- {id: 1, length: 1}", "line 7.*say how the length is written"),
        ("- {number: 256, as: u8}", "line 7.*from 0 to 255"),
        ("- {string: a, as: u8}", "line 7.*does not apply"),
        ("- {echo: leg 3 token 0, text: a}", "line 7.*not an earlier leg"),
        ('- {string: "\\xff"}', "line 7.*characters, not bytes"),
        ('- {string: "a}', "starts in line 7"),
        ("- &a {string: a}", "line 7.*anchors"),
        ("- !!python/object/apply:os.system [true]", "line 7.*tags"),
        ("- " + "[" * 100_000, "line 7.*nest"),
        ("- {group: []}", "line 7.*at least one entry"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_the_place(tokens, message):
    with pytest.raises(JobError, match=message):
        load(f"{HEAD}    {tokens}\n")


def test_corrections_survive_a_round_trip():
    original = yaml_session(
        (
            "client",
            "{id: 0, counter: 7, as: u16le, step: 2, frozen: yes}, {id: 1, number: 1, as: u8, dictionary: [2, 0xff]},"
            "{id: 2, blob: 00, weight: 0.5, dictionary: [ff ee]}, "
            "{id: 3, weight: 10, dictionary: [x], group: [{string: y}]}",
        )
    )
    assert [token.dictionary for token in original.legs[0].tokens] == [(), (b"\x02", b"\xff"), (b"\xff\xee",), (b"x",)]
    assert load(dump_sessions([original])) == [original]


def test_a_newer_version_asks_for_an_upgrade_even_if_it_has_new_keys():
    with pytest.raises(JobError, match=r"version 3.*upgrade"):
        load("version: 3\nnovelty: 1\nsessions: []")


@given(st.data())
def test_a_damaged_file_is_read_or_refused_but_never_raises(data):
    text = bytearray(dump_sessions([session(b">PUT a 3\r\nabc\r\n", b"<\x00\x04\x01\x02\x03\x04")]).encode())
    for _ in range(3):
        text[data.draw(st.integers(0, len(text) - 1))] = data.draw(st.sampled_from(b'\0\xff \n:-{}[]"019ax'))
    try:
        assert load(bytes(text))[0].legs
    except JobError as error:
        assert "s.yaml" in str(error)


@pytest.mark.parametrize(
    ("leg", "message"),
    [
        ("{from: client, channel: 3, action: open}", "channel 3 is not listed"),
        ("{from: client, action: open, tokens: [{string: a}]}", "either 'tokens' or an 'action'"),
        ("{from: client, action: shut}", "open, close"),
        ("{from: client, tokens: [{port: channel 1, text: '5'}]}", "channel 1"),
        ("{from: client, tokens: [{port: 5000, text: '5000'}]}", "such as 'channel 2'"),
    ],
)
def test_a_mistake_about_channels_is_named(leg, message):
    text = f"version: 2\nsessions:\n- {{transport: tcp, channels: [{{id: 2, transport: tcp}}], legs: [{leg}]}}\n"
    with pytest.raises(JobError, match=message):
        load_sessions(text.encode(), "s.yaml")
