"""Which answers are refusals, which step has failed, and whether a case got to its mutation."""

import pytest

from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.replay.reach import Reach, failed_step
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.refusals import answers_of
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import WHOLE_LEG, Edit, replace
from fuzzproto.session.model import Side
from helpers import yaml_session

S, R = Outcome.SUCCEEDED, Outcome.REJECTED
LOGIN = (b"230 in\n", b"257 made\n", b"250 stored\n", b"221 bye\n")
BINARY = (b"\x01\x00\x00\x00token", b"\x02\x00\x00\x00listing", b"\x03\x00\x00\x00content")


def failure(recorded, live, worked_once=()):
    """Steps count from 0. None is silence, and after the last live answer the connection is closed."""
    legs = [leg for each in recorded for leg in (("client", "{string: ask}"), ("server", f"{{blob: '{each.hex()}'}}"))]
    recording = Recording([yaml_session(*legs)], Side.CLIENT, False)
    exchanges = {
        2 * step: Exchange(2 * step, b"ask", data or b"", 1, S if data else Outcome.UNANSWERED)
        for step, data in enumerate(live)
    }
    answers = answers_of(recording.replies[0], exchanges, Outcome.CLOSED)
    failed = failed_step(answers, [move.leg for move in recording.clean[0]], [2 * step for step in worked_once])
    return failed and (failed.leg // 2, [leg // 2 for leg in failed.behind])


@pytest.mark.parametrize(
    ("recorded", "live", "expected"),
    [
        (LOGIN, (b"530 no\n", b"530 log in\n", b"530 log in\n", b"221 bye\n"), (0, [1, 2])),
        (LOGIN, (b"500 no\n", b"500 what\n", b"500 what\n", b"221 bye\n"), (0, [1, 2])),
        (LOGIN, (b"NOPE\n", b"NOPE\n", b"NOPE\n", b"221 bye\n"), (0, [1, 2])),
        (LOGIN, (b"530 no\n", b"257 made\n", b"530 log in\n", b"221 bye\n"), (0, [2])),
        (LOGIN, (b"999 what\n",), (0, [1, 2, 3])),
        (LOGIN, (b"230 in\n", None, None, None), (1, [2, 3])),
        (BINARY, (b"\x01\x07\x00\x00", b"\x02\x07\x00\x00", b"\x03\x07\x00\x00"), (0, [1, 2])),
        ((b"HTTP/1.1 200 OK\r\n",), (b"HTTP/1.1 401 Who\r\n",), (0, [])),
        ((b"HTTP/1.1 200 OK\r\n",), (b"HTTP/1.1 404 Not Found\r\n",), (0, [])),
    ],
)
def test_a_failed_step_is_found_with_what_lies_behind_it(recorded, live, expected):
    assert failure(recorded, live) == expected


@pytest.mark.parametrize(
    ("recorded", "live"),
    [
        (LOGIN, LOGIN),
        (LOGIN, (b"230 in\n", b"550 no\n", b"250 stored\n", b"221 bye\n")),
        (LOGIN, (b"230 in\n", b"257 made\n", b"550 no\n", b"221 bye\n")),
        (LOGIN, (b"230 in\n", b"550 exists\n", b"550 exists\n", b"221 bye\n")),
        (LOGIN, LOGIN[:3]),
        ((b":1\r\n", b":2\r\n"), (b":7\r\n", b":7\r\n")),
        (BINARY, tuple(each[:1] + b"\x02" + each[2:] for each in BINARY)),
        ((b"HTTP/1.1 201 Made\r\n",), (b"HTTP/1.1 409 Conflict\r\n",)),
        ((b"HTTP/1.1 200 OK\r\n",), (b"HTTP/1.1 304 Same\r\n\r\naccess denied",)),
        ((b"HTTP/1.1 404 Not Found\r\n",), (b"HTTP/1.1 400 Bad\r\n",)),
    ],
)
def test_a_harmless_difference_is_no_failed_step(recorded, live):
    assert failure(recorded, live) is None


def test_errors_at_steps_that_worked_the_first_time_are_harmless_but_a_denial_is_not():
    assert failure(LOGIN, (b"230 in\n", b"550 no\n", b"550 no\n", b"221 bye\n"), worked_once=range(4)) is None
    assert failure(LOGIN, (b"530 used\n", b"530 no\n", b"530 no\n", b"221 bye\n"), worked_once=range(4)) == (0, [1, 2])


CLEAN = [(Move(0, 0), Move(0, 2), Move(0, 4))]
MUTATED = Case(((*CLEAN[0][:2], Move(0, 4, (Edit(WHOLE_LEG, replace(b"x")),))),), 0, 4, "test")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ((S, S, R), R),
        ((S, R, R), Outcome.UNREACHED),
        ((R, R), Outcome.UNREACHED),
        ((R, S, R), R),
        ((S, R, S), R),
    ],
)
def test_a_case_is_unreached_if_nothing_was_served_since_a_clean_step_failed(steps, expected):
    exchanges = [Exchange(2 * step, b"", b"x", 1, outcome) for step, outcome in enumerate(steps)]
    assert Reach().outcome(MUTATED, R, exchanges, CLEAN) is expected


def test_the_usual_refusal_is_no_success():
    leg = frozenset([(0, 4)])
    assert Reach(refused=leg).outcome(MUTATED, S, (), CLEAN) is R
    assert Reach(unreachable=leg, refused=leg).outcome(MUTATED, S, (), CLEAN) is Outcome.UNREACHED


def test_silence_at_a_repeated_request_is_not_excused_by_the_first_dry_run():
    assert failure(LOGIN, (None, None, None, None), worked_once=range(4)) == (0, [1, 2, 3])
