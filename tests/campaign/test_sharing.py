import json
from dataclasses import replace

import pytest

from fuzzproto.campaign.findings import Findings
from fuzzproto.campaign.passes import PASSES, Chains
from fuzzproto.campaign.policies import POLICIES
from fuzzproto.campaign.pool import Pool
from fuzzproto.execute.failure import FailureKind
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.report.comparison import median_interval
from fuzzproto.session.case import Case, Move, case_key
from fuzzproto.session.edits import Edit, append
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage
from fuzzproto.store.records import Finding, Hits, Merged, NewCoverage
from helpers import session

SESSION = session(b">NAME bob\n", b"<ok\n")
LAYOUTS = [[FlatMessage(leg) for leg in SESSION.legs]]


def case(text, parent=None):
    return Case(((Move(0, 0, (Edit(2, append(text)),)),),), 0, 0, "havoc", parent=parent and case_key(parent))


def pool_with(policy):
    return Pool(POLICIES[policy](), ["a", "b", "c"], MutationIndex(Seeds([SESSION], Side.CLIENT, False), LAYOUTS))


def receivers(pool, seconds):
    return [each.engine for each in pool.dispatches(seconds)]


@pytest.mark.parametrize(
    ("policy", "at_once", "later"),
    [("none", [], []), ("broadcast", ["b", "c"], []), ("benefit", ["c"], []), ("cost-benefit", [], ["c"])],
)
def test_who_gets_a_large_case_and_when(policy, at_once, later):
    pool = pool_with(policy)
    pool.add("b", NewCoverage(None, frozenset({1, 2})), 0)
    pool.add("a", NewCoverage(case(b"x"), frozenset({1, 2}), size=4096), 0)
    assert (receivers(pool, 0), receivers(pool, 30)) == (at_once, later)


def test_a_case_that_waits_is_dropped_once_the_engine_has_its_places():
    pool = pool_with("cost-benefit")
    pool.add("a", NewCoverage(case(b"x"), frozenset({1}), size=4096), 0)
    assert not receivers(pool, 0)
    pool.add("b", NewCoverage(None, frozenset({1})), 1)
    assert receivers(pool, 30) == ["c"]


def test_only_a_case_that_was_received_counts_as_anothers():
    pool, gain = pool_with("benefit"), NewCoverage(case(b"x"), frozenset({1}))
    pool.add("a", gain, 0)
    (own,) = pool.add("b", gain, 0)[1]
    assert receivers(pool, 0) == ["c"]
    (taught,) = pool.add("c", gain, 1)[1]
    assert (own.kept, taught.kept) == (None, case_key(gain.case))


def test_a_pool_is_restored_from_its_rows():
    pool, restored = pool_with("benefit"), pool_with("benefit")
    rows = [*pool.add("a", NewCoverage(case(b"x"), frozenset({1})), 0)[1], *pool.dispatches(0)]
    rows += pool.add("b", NewCoverage(case(b"y"), frozenset({2})), 1)[1]
    restored.restore(rows, 5)
    assert restored.reached == {1, 2} and restored.corpus_of("b") == [case(b"x"), case(b"y")]
    assert receivers(restored, 5) == ["a", "c"]


def test_a_costly_pass_runs_only_for_new_coverage_and_its_chain_goes_on():
    pool, asked = pool_with("none"), []
    chains = Chains([["coverage", "branches", "ancestry"], ["coverage"]], PASSES, asked.append)
    first, _ = pool.add("a", NewCoverage(case(b"x"), frozenset({1})), 0)
    known, _ = pool.add("b", NewCoverage(case(b"y"), frozenset({1})), 0)
    child, _ = pool.add("b", NewCoverage(case(b"z", parent=case(b"x")), frozenset({2})), 0)
    assert [row[1:] for each in (known, child) for row in chains.run(each)] == [("coverage", "0"), ("coverage", "1")]
    assert asked == [child] and child.message == b"NAME bobz\n"
    _, ancestry = chains.answered(child.id, ["server+0x10"])
    assert json.loads(ancestry.result) == [{"kept": first.id, "engine": "a"}]


def crash(number, key, **changes):
    found = Finding(number, FailureKind.CRASH, "SIGSEGV", key, key, False, True, (case(b"x")._replace(number=3),))
    return replace(found, **changes)


def test_one_bug_from_two_engines_is_one_finding_with_all_its_hits():
    findings = Findings({}, LAYOUTS)
    findings.numbered("b", own=0, first=100)
    list(findings.take("a", crash(1, "parse"), 1.0))
    (other,) = findings.take("b", crash(1, "print"), 2.0)
    (same,) = findings.take("b", crash(2, "parse", cause="too long"), 3.0)
    assert (other.id, same.id, same.hits, same.seconds, same.cause) == (2, 1, 2, 1.0, "too long")
    assert same.cases[0].number == 103 and list(findings.take("a", Hits(1, 5), 4.0)) == [Hits(1, 6)]
    findings.start_afresh("a")
    (again,) = findings.take("a", crash(1, "parse"), 5.0)
    assert (again.id, again.hits, again.cause) == (1, 7, "too long")
    merged, _ = findings.take("b", Merged(crash(1, "print", hits=2), 2), 6.0)
    assert (merged.kept.id, merged.gone, merged.kept.hits) == (1, 2, 8)


def test_the_interval_of_a_median():
    assert median_interval([5, 1, 4, 2, 3]) == (3, 1, 5, 0.9375)
    assert median_interval(range(1, 11))[:3] == (5.5, 2, 9) and median_interval([7]) == (7, 7, 7, 0)
