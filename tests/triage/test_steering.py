from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit, Splice
from fuzzproto.triage.steering import Steering


def grown(token, size=1000):
    return Case(((Move(0, 0, (Edit(token, Splice(b"A", size)),)),),), 0, 0, "long-run")


def played_of(cases, steering):
    played = 0
    for case in cases:
        if not steering.avoids(case):
            steering.failed(case, is_costly=False)
            played += 1
    return played


def test_cases_that_keep_failing_are_mostly_skipped_but_never_for_good():
    steering = Steering()
    assert played_of([grown(1)] * 2000, steering) < 20
    assert played_of([grown(1)] * 2000, steering) > 0
    assert not steering.avoids(grown(2))


def test_one_that_passes_opens_the_way_again():
    steering = Steering()
    played_of([grown(1)] * 100, steering)
    steering.passed(grown(1))
    assert not steering.avoids(grown(1))
