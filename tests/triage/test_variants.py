"""One defect is one finding, wherever it shows; and baselines know it by any of its signatures."""

from dataclasses import replace

import pytest

from fakes import NAME, RECORDING, named
from fuzzproto.execute.error_reports.report import BadAccess
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.parallel.findings import FindingMerger
from fuzzproto.process.target import Frame
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit
from fuzzproto.session.edits import replace as replacement
from fuzzproto.store.findings import finding_row, row_finding
from fuzzproto.triage.baseline import BaselineEntry, baseline_entry, known_among
from fuzzproto.triage.finding import FindingRecord
from fuzzproto.triage.grouping import same_bug
from fuzzproto.triage.index import FIRST_WORKER_ID, FindingIndex
from fuzzproto.triage.signature import signature

LEGS = RECORDING.flat_legs
OVERRUN = BadAccess("line", is_write=True, is_overrun=True)
READ, WILD, OTHER = OVERRUN._replace(is_write=False), OVERRUN._replace(is_overrun=False), OVERRUN._replace(buffer="b")
FREED = BadAccess("close (a.c:5)", False, False, is_freed=True)


def elsewhere(text):
    return Case(((Move(0, 2, (Edit(LEGS[0][2].leaves[0].id, replacement(text)),)),),), 0, 2, "test")


LONG, LONG_ELSEWHERE, ODD, ODD_ELSEWHERE = named(b"A" * 99), elsewhere(b"A" * 99), named(b"-1"), elsewhere(b"-1")


def found(frames, case=LONG, access=None, what="heap-buffer-overflow", source="a.c"):
    """Each frame is a function and a line. One without a line is a library's."""
    parts = (frame.partition(":") for frame in frames.split())
    stack = tuple(Frame(name, f"{source}:{line}" if line else "lib+0x1", bool(line)) for name, _, line in parts)
    name = signature(Failure(FailureKind.CRASH, what), stack, [case])
    return FindingRecord(
        1, FailureKind.CRASH, what, name.text, name.key, False, True, (case,), stack=stack, access=access
    )


ONE_DEFECT = {
    "one line and buffer": (found("put:1 a:9", LONG, OVERRUN), found("put:1 b:9", ODD_ELSEWHERE, OVERRUN)),
    "branches of a loop": (found("put:1 a:9", LONG, OVERRUN), found("put:2 b:9", LONG_ELSEWHERE, OVERRUN)),
    "a copy and its terminator": (found("memcpy put:1", LONG, OVERRUN), found("put:2", LONG, OVERRUN)),
    "a lost terminator": (found("strlen show:1", LONG, READ), found("puts log:7", LONG, READ)),
    "freed too early": (found("show:1", LONG, FREED), found("log:7", ODD_ELSEWHERE, FREED)),
    "an exception": (found("get:1 a:9", ODD, what="KeyError"), found("get:1 b:9", elsewhere(b"x"), what="KeyError")),
    "one value": (found("get:1 a:9", ODD, what="SIGSEGV"), found("get:1 b:9", ODD_ELSEWHERE, what="SIGSEGV")),
}
TWO_DEFECTS = {
    "two buffers in a function": (found("put:1", LONG, OVERRUN), found("put:2", LONG, OTHER)),
    "two functions on a buffer": (found("put:1", LONG, OVERRUN), found("add:7", LONG, OVERRUN)),
    "a read and a write": (found("put:1", LONG, OVERRUN), found("put:2", LONG, READ)),
    "a wild index": (found("put:1", LONG, OVERRUN), found("put:2", LONG, WILD)),
    "an index at the end": (found("put:1", LONG, OVERRUN), found("put:2", ODD_ELSEWHERE, OVERRUN)),
    "two copies": (found("strcpy put:1", LONG, OVERRUN), found("strcpy put:2", LONG_ELSEWHERE, OVERRUN)),
    "a helper with two buffers": (found("copy:1 a:9", LONG, OVERRUN), found("copy:1 b:9", LONG, OTHER)),
    "that from one function": (found("copy:1 a:8", LONG, OVERRUN), found("copy:1 a:9", LONG, OTHER)),
    "a helper's fault": (found("copy:1 a:9", what="SIGSEGV"), found("copy:1 b:9", LONG_ELSEWHERE, what="SIGSEGV")),
    "a helper that reports": (found("die:1 a:9", ODD, what="panic"), found("die:1 b:9", ODD_ELSEWHERE, what="panic")),
    "two lines": (found("get:1 a:9", ODD, what="KeyError"), found("get:12 a:9", ODD, what="KeyError")),
}


@pytest.mark.parametrize("name", [*ONE_DEFECT, *TWO_DEFECTS])
def test_variants_are_told_from_different_defects(name):
    one, other = (ONE_DEFECT | TWO_DEFECTS)[name]
    assert same_bug(one, other, LEGS, LEGS) == same_bug(other, one, LEGS, LEGS) == (name in ONE_DEFECT)


def test_a_merged_finding_keeps_both_signatures_and_is_stored_with_them():
    one, other = ONE_DEFECT["branches of a loop"]
    index = FindingIndex([one, replace(other, id=2)], LEGS)
    index.merge(one, 2)
    assert (index[1].variants, index[1].hits) == ((other.signature,), 2)
    assert row_finding(finding_row(index[1])) == index[1]
    assert index.twin(replace(found("put:2 c:9", ODD, OVERRUN), id=0)) == index[1]


def test_the_variants_that_two_workers_see_are_one_finding():
    one, other = ONE_DEFECT["one line and buffer"]
    merger = FindingMerger((), LEGS, lambda news: None)
    merger.take("first", replace(one, id=FIRST_WORKER_ID))
    merged = merger.take("second", replace(other, id=FIRST_WORKER_ID))
    assert (merged.id, merged.hits, merged.signatures) == (1, 2, (one.signature, other.signature))


def is_known(finding, *signatures):
    return bool(known_among([finding], [BaselineEntry("crash", text) for text in signatures]))


def test_a_baseline_knows_a_bug_by_any_of_its_signatures():
    one, other = ONE_DEFECT["branches of a loop"]
    both = one.with_variants([other.signature])
    assert is_known(both, other.signature) and known_among([other], [baseline_entry(both)])


def test_the_entries_for_the_variants_of_a_bug_excuse_no_other():
    one, other = ONE_DEFECT["branches of a loop"]
    findings = [one.with_variants([other.signature]), replace(found("put:3 b:9"), id=2)]
    assert known_among(findings, [baseline_entry(one), baseline_entry(other)]) == {1}


@pytest.mark.parametrize(
    ("finding", "former"),
    [
        (found("raise abort check:3 main:9", what="SIGABRT"), "SIGABRT in raise (app+0x1) < abort < check"),
        (found("get:3 invoke main:9"), "heap-buffer-overflow in get (a.c:3) < invoke < main"),
        (found("printf_common show:3"), f"heap-buffer-overflow after leg 1, token {NAME}"),
        (found("get:3", what="TypeError", source="a.js"), f"exit status 1 after leg 1, token {NAME}"),
        (found("get:3", what="index out of range", source="a.go"), "index out of range [N] with length N in panic"),
        (replace(found(""), signature="exit status 0"), "exit status 0 after leg 5"),
    ],
)
def test_the_signature_of_an_earlier_release_still_matches(finding, former):
    assert is_known(finding, former)


@pytest.mark.parametrize(
    "other",
    [
        "SIGSEGV in answer (a.c:9) < main",
        "SIGSEGV in get (a.c:3) < main",
        "SIGSEGV at app+0x10",
        f"exit status 3 after leg 1, token {NAME}",
    ],
)
def test_the_signature_of_another_bug_does_not(other):
    assert not is_known(found("get:3 answer:9 main:20", what="SIGSEGV"), other)


def test_a_stored_finding_that_was_named_by_library_frames_excuses_only_its_own_bug():
    def copying(caller, library_is_own):
        frames = (Frame("std::copy", "/usr/include/c++/12/bits/stl_algobase.h:5", library_is_own),) * 3
        stack = (*frames, Frame(caller, "a.cc:3", True))
        return replace(found(""), stack=stack, signature=signature(Failure(FailureKind.CRASH, "x"), stack, ()).text)

    baseline = [baseline_entry(copying("store_name", library_is_own=True))]
    assert known_among([copying("store_name", False)], baseline)
    assert not known_among([copying("store_city", False)], baseline)
