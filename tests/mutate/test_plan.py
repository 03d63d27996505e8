import json
from collections import Counter
from dataclasses import replace
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.errors import JobError
from fuzzproto.mutate.heuristics import HEURISTICS
from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.sites import LARGEST_DATAGRAM, Seeds
from fuzzproto.mutate.strategies.interleave import Interleave
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import case_from_json, case_to_json
from fuzzproto.session.describe import describe_case
from fuzzproto.session.model import Side
from helpers import session, yaml_session

LOGIN = session(b">USER bob\r\n", b"<331\r\n", b">GET a/b 12\r\n", b"<200\r\n", b">QUIT\r\n")
BINARY = yaml_session(
    (
        "client",
        "{id: 0, length: 1-2, as: u8}, {id: 1, number: 5, as: u16be}, {id: 2, blob: '0102'},"
        "{id: 3, checksum: 0-2, as: u8, algorithm: sum8}",
    )
)


def plan(sessions=(LOGIN,), datagrams=False, **settings):
    return Plan(Seeds(sessions, Side.CLIENT, datagrams), PlanSettings(**settings))


def packets(case, recording):
    script = recording.script(case.session, case.moves)
    return [step.data for step in iter(script.next_step, None)]


def conversations(heuristic, sessions=(LOGIN,)):
    weights = dict.fromkeys(HEURISTICS, 0) | {heuristic: 1}
    recording = Recording(sessions, Side.CLIENT, False)
    return [packets(case, recording) for case in plan(sessions, strategies=("library",), weights=weights).cases()]


@pytest.mark.parametrize(
    ("heuristic", "expected"),
    [
        ("long-run", b"USER " + b"A" * 5000 + b"\r\n"),
        ("exact-size", b"GET " + b"A" * 129 + b" 12\r\n"),
        ("exact-size", b"USER bob".ljust(254, b"A") + b"\r\n"),
        *(("integer", b"GET a/b %s\r\n" % value) for value in (b"13", b"0", b"-1", b"4294967296", b"1.5", b"0xc")),
        ("format-string", b"USER %n\r\n"),
        ("path-traversal", b"GET " + b"../" * 10 + b"fuzzproto-probe 12\r\n"),
        ("empty", b"USER \r\n"),
        ("nul", b"USER bob\0\r\n"),
        ("high-bytes", b"USER bob\xe2\x82\r\n"),
        *(("delimiter", line) for line in (b"USER bob", b"USER bob\r", b"USER  bob\r\n")),
        ("brackets", b"USER " + b"[" * 200 + b"bob\r\n"),
        ("brackets", b'USER "bob\r\n'),
        ("truncate", b"USER"),
        ("bit-flip", b"uSER bob\r\n"),
        ("drop", b"GET  12\r\n"),
        ("repeat", b"USER " + b"bob" * 300 + b"\r\n"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_text_heuristics(heuristic, expected):
    assert any(expected in sent for sent in conversations(heuristic))


@pytest.mark.parametrize(
    ("heuristic", "expected"),
    [
        ("integer", "04 8000 0102 87"),
        ("integer", "04 0005 ffff 07"),
        ("wrong-length", "05 0005 0102 0d"),
        ("wrong-length", "00 0005 0102 08"),
        ("wrong-length", "ff 0005 0102 07"),
        ("wrong-checksum", "04 0005 0102 0d"),
        ("long-run", "ff 0005" + "41" * 253 + "41"),
    ],
    ids=lambda value: value[:20],
)
def test_binary_heuristics_repair_what_they_do_not_aim_at(heuristic, expected):
    assert [bytes.fromhex(expected)] in conversations(heuristic, [BINARY])


USER, GET, QUIT = b"USER bob\r\n", b"GET a/b 12\r\n", b"QUIT\r\n"


@pytest.mark.parametrize(
    ("heuristic", "expected"),
    [
        ("drop-leg", [GET, QUIT]),
        ("swap-legs", [QUIT, GET, USER]),
        ("repeat-leg", [USER, *[GET] * 300, QUIT]),
        ("copy-leg", [USER, GET, USER, QUIT]),
        ("merge-legs", [USER + GET, None, QUIT]),
        ("merge-legs", [GET + USER, None, QUIT]),
        ("split", [USER[:-1], b"\n", GET, QUIT]),
        ("trickle", [USER, GET, *(bytes([byte]) for byte in QUIT)]),
        ("unfinished", [USER, GET[:6]]),
        ("burst", [*[USER] * 10, GET, QUIT]),
    ],
)
def test_sequence_and_timing_heuristics(heuristic, expected):
    assert expected in conversations(heuristic)


def test_sessions_are_spliced():
    assert [USER, BINARY.legs[0].data] in conversations("splice-sessions", [LOGIN, BINARY])


def test_every_leg_and_heuristic_comes_early():
    early = list(islice(plan([LOGIN, BINARY]).cases(), 60))
    assert {case.heuristic for case in early} == {*HEURISTICS, "size-sweep"} - {
        "dictionary",
        "plain-before-tls",
        "broken-encoding",
        "change-type",
    }
    assert {(case.session, case.leg) for case in early[:10]} == {(0, 0), (0, 2), (0, 4), (1, 0)}


def test_a_case_depends_only_on_its_number_and_the_seed():
    walked = list(islice(plan(seed=7).cases(), 400))
    assert [plan(seed=7)[number] for number in (399, 5)] == [walked[399], walked[5]]
    assert plan(seed=7)[10**12] == plan(seed=7)[10**12] != plan(seed=8)[10**12]


def test_the_default_mix_holds_the_whole_library_and_sweep():
    def cases(*strategies):
        return Counter(case[:4] for case in plan([BINARY], strategies=strategies, sizes=range(1, 90)).cases())

    assert cases("library", "cyclic") == cases("library") + cases("cyclic")


@given(st.lists(st.integers(0, 6), max_size=6))
def test_interleaving_takes_turns(sizes):
    order = Interleave(sizes)
    expected = [(which, depth) for depth in range(7) for which, size in enumerate(sizes) if depth < size]
    assert [order.locate(number) for number in range(order.total)] == expected


def test_the_cyclic_strategy_steps_through_sizes():
    recording = Recording([session(b">x")], Side.CLIENT, False)
    cases = plan(recording.sessions, strategies=("cyclic",), sizes=range(10, 31, 10)).cases()
    assert [len(packets(case, recording)[0]) for case in cases] == [10, 20, 30]


def test_weights_shift_the_random_strategy():
    def share(weight):
        cases = islice(plan(strategies=("random",), weights={"nul": weight}).cases(), 1000)
        return sum(case.heuristic == "nul" for case in cases)

    assert share(0) == 0 < share(1) < 100 < 500 < share(100)


def test_fixed_cases():
    content = b"version: 1\ncases:\n- {leg: 1, token: 2, text: ab, size: 5}\n- {leg: 5, hex: '00'}\n- {text: evil}\n"
    recording = Recording([LOGIN], Side.CLIENT, False)
    sent = [packets(case, recording) for case in plan(strategies=("fixed",), fixed_cases=(content, "f")).cases()]
    assert sent[:2] == [[b"USER ababa\r\n", GET, QUIT], [USER, GET, b"\0"]]
    assert [USER, b"GET evil 12\r\n", QUIT] in sent
    with pytest.raises(JobError, match=r"line 3.*sends no leg 2; 'fuzzproto show'"):
        plan(fixed_cases=(content.replace(b"leg: 1", b"leg: 2"), "f"))


def test_a_fixed_case_for_a_leg_that_is_left_out_says_why():
    left_out = replace(LOGIN, legs=(*LOGIN.legs[:4], replace(LOGIN.legs[4], send=False), *LOGIN.legs[5:]))
    with pytest.raises(JobError, match="sends no leg 5; it is marked 'send: false', or the target did not get"):
        plan([left_out], fixed_cases=(b"version: 1\ncases: [{leg: 5, text: a}]", "f"))


def test_tokens_can_be_frozen_weighted_and_given_a_dictionary():
    tokens = (
        "{id: 0, string: KEEP, frozen: true}, {id: 1, string: a, weight: 9, dictionary: [no, 010]}, {id: 2, string: b}"
    )
    steered = yaml_session(("client", tokens))
    assert conversations("dictionary", [steered]) == [[b"KEEPnob"], [b"KEEP010b"]]
    cases = islice(plan([steered], strategies=("random",)).cases(), 2000)
    edited = Counter(edit.token for case in cases for move in case.moves for edit in move.edits)
    assert edited.keys() == {1, 2} and edited[1] > 6 * edited[2]


def test_a_leg_marked_so_is_never_sent():
    guarded = replace(LOGIN, legs=(*LOGIN.legs[:4], replace(LOGIN.legs[4], send=False)))
    for case in islice(plan([guarded, BINARY]).cases(), 5000):
        assert all(move[:2] != (0, 4) for moves in case.connections for move in moves)


def test_no_datagram_is_too_large_and_the_largest_is_tried():
    recording = Recording([LOGIN, BINARY], Side.CLIENT, True)
    cases = islice(plan(recording.sessions, datagrams=True).cases(), 20_000)
    assert max(len(data) for case in cases for data in packets(case, recording) if data) == LARGEST_DATAGRAM


def test_every_case_can_be_stored_and_described():
    for case in islice(plan([LOGIN, BINARY]).cases(), 2000):
        assert case_from_json(json.loads(json.dumps(case_to_json(case)))) == case._replace(planned=None, family="")
        assert describe_case(case, [LOGIN, BINARY]).isprintable()
        assert "as recorded" not in describe_case(case, [LOGIN, BINARY])
