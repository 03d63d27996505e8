"""What a cause claims is true of the target, against a fake executor."""

import math
from random import Random

import pytest

from fakes import PROFILE, RECORDING, TALK, WATCHED, FakeExecutor, crash, named
from fuzzproto.execute.profile import Profile
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.oracles.registry import Oracles
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, Move
from fuzzproto.session.describe import describe_reduced
from fuzzproto.session.edits import Edit, Repeat, Splice, replace
from fuzzproto.session.model import Side
from fuzzproto.triage.cause import state_cause
from fuzzproto.triage.live_reduction import minimise, recurrence
from fuzzproto.triage.replayer import Replayer, ReplayOptions
from helpers import yaml_session

FRAME = yaml_session(("client", "{id: 0, blob: '07'}, {id: 1, length: 2, as: u8}, {id: 2, string: bob}"))
LIST = yaml_session(("client", "{id: 0, count: 1, as: u8}, {id: 1, blob: '0102'}"))
LINES = yaml_session(
    ("client", ", ".join(f'{{group: [{{string: "{line}\\n"}}]}}' for line in ("GET", "Host: a", "Via: b")))
)


def cause(server, case, talk=TALK, tries=None):
    recording = Recording([talk], Side.CLIENT, False)
    profile = Profile(recording, PROFILE.timing, patience=3)
    replayer = Replayer(FakeExecutor(server, profile=profile), Oracles(WATCHED, profile), lambda: False)
    replays = (replayer.reproduce([case], ReplayOptions(FailureKind.CRASH)) for _ in range(1000))
    reproducer = next(filter(None, replays))
    least, is_minimal, facts = minimise(replayer, reproducer, tries or recurrence(replayer, reproducer).tries, math.inf)
    assert is_minimal
    return state_cause(FailureKind.CRASH, least.cases, [talk], facts)


def by_name(outcome):
    """A server that goes by the size of the name."""

    def server(messages, memory):
        sizes = [len(each) - len(b"NAME \n") for each in messages if each.startswith(b"NAME ")]
        return outcome(sizes[0]) if sizes else None

    return server


def crashes_if(condition):
    return by_name(lambda size: crash() if condition(size) else None)


def edited(token, change):
    return Case(((Move(0, 0, (Edit(token, change),)),),), 0, 0, "test")


@pytest.mark.parametrize(
    ("server", "said"),
    [
        (crashes_if(lambda size: size >= 100), "crashes from 100 bytes"),
        (crashes_if(lambda size: size == 128), "crashes at exactly 128 bytes"),
        (crashes_if(lambda size: size % 128 == 0 < size), 'replaced by 128 bytes of "A"'),
        (by_name(lambda size: crash(f"server+{size:#x}") if size >= 128 else None), "crashes from 128 bytes"),
    ],
)
def test_a_size_is_exact_only_if_no_larger_one_crashes(server, said):
    assert cause(server, named(b"x" * 128)).endswith(said)


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("seed", range(5))
def test_the_limit_of_an_intermittent_crash_is_the_real_one(rate, seed):
    dice = Random(seed)
    server = crashes_if(lambda size: size >= 300 and dice.random() < rate)
    said = cause(server, named(b"x" * 1024))
    assert said.endswith(("crashes from 300 bytes", '..." (300 bytes)'))  # by bad luck, the letters may seem to matter


@pytest.mark.parametrize("seed", range(20))
def test_an_intermittent_crash_that_was_taken_for_reliable_gets_no_false_limit(seed):
    dice = Random(seed)
    said = cause(crashes_if(lambda size: size >= 300 and dice.random() < 0.8), named(b"x" * 1024), tries=1)
    assert said.endswith("crashes from 300 bytes")


@pytest.mark.parametrize(
    "crashes",
    [lambda length, value: length == 0 and value, lambda length, value: len(value) > length],
    ids=["a length of zero", "bytes left over"],
)
def test_a_length_that_wraps_is_named_as_the_cause(crashes):
    def server(messages, memory):
        return crash() if any(crashes(each[1], each[2:]) for each in messages) else None

    assert cause(server, edited(2, Splice(b"x", 4096)), FRAME) == (
        'leg 1, string 2 "bob": replaced by 256 bytes of "A"; crashes because length 1 wraps from 256 to 0'
    )


def test_a_count_that_wraps_is_named_as_the_cause():
    def server(messages, memory):
        return crash() if any(each[0] == 0 and each[1:3] == b"\x01\x02" for each in messages) else None

    said = cause(server, edited(1, Repeat(1024)), LIST)
    assert said.endswith("sent 256 times; crashes because count 0 wraps from 256 to 0")


@pytest.mark.parametrize(
    ("crashes", "said"),
    [(lambda frame: len(frame) >= 302, "from 300 bytes"), (lambda frame: frame[1] > 200, "from 201 bytes")],
)
def test_a_wrap_that_is_beside_the_point_is_not_blamed(crashes, said):
    def server(messages, memory):
        return crash() if any(map(crashes, messages)) else None

    assert cause(server, edited(2, Splice(b"x", 1000)), FRAME).endswith(said)


def test_a_missing_leg_is_named_if_the_crash_needs_it_to_be_missing():
    total = RECORDING.flat_legs[0][2].leaves[0].id
    move = Move(0, 2, (Edit(total, replace(b"!")),))

    def careless(messages, memory):
        return crash() if b"!\n" in messages else None

    def unready(messages, memory):
        return crash() if messages[:1] == [b"!\n"] else None

    case = Case(((move, Move(0, 0)),), 0, 2, "test")
    assert cause(careless, case) == 'leg 3, string 0 "TOTAL": replaced by "!"'
    assert cause(unready, case) == 'only leg 3 sent; leg 3, string 0 "TOTAL": replaced by "!"'


def test_a_missing_line_is_named_if_the_crash_needs_it_to_be_missing():
    def server(messages, memory):
        return (
            crash() if any(b"GET" in each and not (b"Host" in each and b"Via" in each) for each in messages) else None
        )

    host = Recording([LINES], Side.CLIENT, False).flat_legs[0][0].leaves[1].id
    assert (
        cause(server, edited(host, replace(b"?\n")), LINES)
        == 'only leg 1 sent; leg 1 without "Host: a\\n", "Via: b\\n"'
    )


def test_every_connection_that_is_left_is_described_by_its_own_session():
    mutated = named(b"!").moves[0]._replace(session=1)
    case = Case(((Move(1, 2),), (mutated,), (mutated,)), 0, 0, "many-connections")
    assert describe_reduced(case, [TALK, TALK]) == (
        'session 2: 3 connections at once; only leg 3 sent; on another, leg 1, string 2 "bob": replaced by "!"'
    )
