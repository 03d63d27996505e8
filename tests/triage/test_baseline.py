from fuzzproto.oracles.failure import FailureKind
from fuzzproto.triage.baseline import BaselineEntry, known_among
from fuzzproto.triage.finding import FindingRecord

BASELINE = [BaselineEntry("crash", "SIGSEGV in parse (a.c:10) < main")]


def known(*signatures):
    findings = [
        FindingRecord(at, FailureKind.CRASH, "", text, "", False, True, ()) for at, text in enumerate(signatures)
    ]
    return known_among(findings, BASELINE)


def test_a_known_bug_stays_known_when_its_line_moves():
    assert known("SIGSEGV in parse (a.c:14) < main", "SIGSEGV in other (a.c:10) < main") == {0}


def test_a_second_bug_in_a_known_function_is_new():
    assert known("SIGSEGV in parse (a.c:30) < main", "SIGSEGV in parse (a.c:10) < main") == {1}


def test_a_logged_text_is_compared_whole():
    finding = FindingRecord(0, FailureKind.ERROR, "", 'logged "heap corruption in worker"', "", False, True, ())
    assert known_among([finding], [BaselineEntry("error", 'logged "cache miss in worker"')]) == set()
