from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit, Splice
from fuzzproto.triage.backoff import CrashBackoff


def grown(token, size=1000):
    return Case(((Move(0, 0, (Edit(token, Splice(b"A", size)),)),),), 0, 0, "long-run")


def played_of(cases, backoff):
    played = 0
    for case in cases:
        if not backoff.avoids(case):
            backoff.failed(case, is_costly=False)
            played += 1
    return played


def test_cases_that_keep_failing_are_mostly_skipped_but_never_for_good():
    backoff = CrashBackoff()
    assert played_of([grown(1)] * 2000, backoff) < 20
    assert played_of([grown(1)] * 2000, backoff) > 0
    assert not backoff.avoids(grown(2))


def test_one_that_passes_opens_the_way_again():
    backoff = CrashBackoff()
    played_of([grown(1)] * 100, backoff)
    backoff.passed(grown(1))
    assert not backoff.avoids(grown(1))
