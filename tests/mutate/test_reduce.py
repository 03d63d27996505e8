"""The reducer against predicates on the bytes that would be sent."""

from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.reduce.reducer import Reducer
from fuzzproto.mutate.reduce.search import fewest, run_search, smallest
from fuzzproto.mutate.reduce.variants import resized
from fuzzproto.mutate.sites import Seeds
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit, Splice, overwrite
from fuzzproto.session.model import Side
from fuzzproto.triage.cause import state_cause
from fuzzproto.triage.experiments import CauseFacts, SizeLimit
from helpers import one_less, session

TALK = session(b">USER bob\r\n", b"<331\r\n", b">PUT a.txt 5\r\nhello\r\n", b"<200\r\n", b">QUIT\r\n", b"<221\r\n")
RECORDING = Recording([TALK], Side.CLIENT, False)
PLAN = Plan(Seeds([TALK], Side.CLIENT, False), PlanSettings(seed=1, strategies=("random",)))


def conversations(cases):
    scripts = (RECORDING.script(case.session, moves) for case in cases for moves in case.connections)
    return [b"".join(step.data or b"" for step in iter(script.next_step, None)) for script in scripts]


def reduced(cases, fails):
    reducer = Reducer(cases, RECORDING.flat_legs)
    run_search(reducer.reduce(), lambda trial: fails(conversations(trial)))
    return reducer


def token(leg, data):
    return next(leaf.id for leaf in RECORDING.flat_legs[0][leg].leaves if leaf.data == data)


@given(st.lists(st.integers(0, 10_000), min_size=1, max_size=4), st.data())
def test_no_case_connection_leg_or_edit_of_a_reduced_failure_can_be_dropped(numbers, data):
    cases = tuple(PLAN[number] for number in numbers)
    sent = b"|".join(conversations(cases))
    starts = data.draw(st.lists(st.integers(0, max(0, min(len(sent), 3000) - 1)), min_size=1, max_size=3))
    needed = [sent[start : start + 3] for start in starts]

    def fails(talks):
        return all(piece in b"|".join(talks) for piece in needed)

    best = reduced(cases, fails).best
    assert fails(conversations(best))
    assert not any(fails(conversations(smaller)) for smaller in one_less(best))


def test_the_exact_size_is_found_and_stated_while_the_length_stays_valid():
    noise = Edit(token(2, b"txt"), Splice(b"%n", 40))
    grown = Edit(token(2, b"hello"), Splice(b"xyz", 5000))
    case = Case(((Move(0, 0), Move(0, 2, (noise, grown)), Move(0, 4)),), 0, 2, "random")

    def fails(talks):
        line, _, body = talks[0].partition(b"PUT")[2].partition(b"\r\n")
        size = line.rpartition(b" ")[2]
        return talks[0].startswith(b"USER") and size.isdigit() and body[int(size) :][:2] == b"\r\n" and int(size) > 128

    reducer = reduced([case], fails)
    assert conversations(reducer.best) == [b"USER bob\r\nPUT a.txt 129\r\n" + b"A" * 129 + b"\r\n"]
    assert fails(conversations(resized(reducer.best, RECORDING.flat_legs, lambda size: size + 1)))
    assert state_cause(FailureKind.CRASH, reducer.best, [TALK], CauseFacts(SizeLimit.FROM)).endswith(
        '"hello": crashes from 129 bytes'
    )


@given(st.sets(st.integers(0, 99)), st.integers(0, 5000))
def test_the_searches_end_at_the_least(needed, threshold):
    kept, sizes = [tuple(range(100))], [5000]

    def ask(candidate):
        return (yield candidate)

    run_search(fewest(kept[0], ask), lambda items: needed <= set(items) and not kept.append(items))
    run_search(smallest(0, 5000, ask), lambda size: size >= threshold and not sizes.append(size))
    assert (set(kept[-1]), sizes[-1]) == (needed, threshold)


def test_an_overwrite_is_narrowed_to_the_bytes_that_matter():
    def cause(change):
        case = Case(((Move(0, 2, (Edit(token(2, b"hello"), change),)),),), 0, 2, "havoc")
        return conversations(reduced([case], lambda talks: b"\xff" in talks[0] and b"\nh" in talks[0]).best)

    assert cause(overwrite(b"1\xff34", 1)) == [b"PUT a.txt 5\r\nhe\xfflo\r\n"]
    assert cause(overwrite(b"1234567\xff" + bytes(90), 1)) == [b"PUT a.txt 6\r\nhello\xff\r\n"]
