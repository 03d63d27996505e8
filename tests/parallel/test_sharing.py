import json

import pytest

from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.sites import Seeds
from fuzzproto.parallel.campaign.passes import PASSES, PassChains
from fuzzproto.parallel.campaign.policies import POLICIES
from fuzzproto.parallel.campaign.shared_corpus import SharedCorpus
from fuzzproto.report.comparison import median_interval
from fuzzproto.session.case import Case, Move, case_key
from fuzzproto.session.edits import Edit, append
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage
from fuzzproto.stages.discovery_buffer import NewCoverage
from helpers import session

SESSION = session(b">NAME bob\n", b"<ok\n")
FLAT_LEGS = [[FlatMessage(leg) for leg in SESSION.legs]]


def case(text, parent=None):
    return Case(((Move(0, 0, (Edit(2, append(text)),)),),), 0, 0, "havoc", parent=parent and case_key(parent))


def corpus_with(policy):
    return SharedCorpus(
        POLICIES[policy](), ["a", "b", "c"], MutationIndex(Seeds([SESSION], Side.CLIENT, False), FLAT_LEGS)
    )


def receivers(corpus, seconds):
    return [each.engine for each in corpus.dispatches(seconds)]


@pytest.mark.parametrize(
    ("policy", "at_once", "later"),
    [("none", [], []), ("broadcast", ["b", "c"], []), ("benefit", ["c"], []), ("cost-benefit", [], ["c"])],
)
def test_who_gets_a_large_case_and_when(policy, at_once, later):
    corpus = corpus_with(policy)
    corpus.add("b", NewCoverage(None, frozenset({1, 2})), 0)
    corpus.add("a", NewCoverage(case(b"x"), frozenset({1, 2}), size=4096), 0)
    assert (receivers(corpus, 0), receivers(corpus, 30)) == (at_once, later)


def test_a_case_that_waits_is_dropped_once_the_engine_has_its_places():
    corpus = corpus_with("cost-benefit")
    corpus.add("a", NewCoverage(case(b"x"), frozenset({1}), size=4096), 0)
    assert not receivers(corpus, 0)
    corpus.add("b", NewCoverage(None, frozenset({1})), 1)
    assert receivers(corpus, 30) == ["c"]


def test_only_a_case_that_was_received_counts_as_anothers():
    corpus, gain = corpus_with("benefit"), NewCoverage(case(b"x"), frozenset({1}))
    corpus.add("a", gain, 0)
    (own,) = corpus.add("b", gain, 0)[1]
    assert receivers(corpus, 0) == ["c"]
    (taught,) = corpus.add("c", gain, 1)[1]
    assert (own.kept, taught.kept) == (None, case_key(gain.case))


def test_a_corpus_is_restored_from_its_rows():
    corpus, restored = corpus_with("benefit"), corpus_with("benefit")
    rows = [*corpus.add("a", NewCoverage(case(b"x"), frozenset({1})), 0)[1], *corpus.dispatches(0)]
    rows += corpus.add("b", NewCoverage(case(b"y"), frozenset({2})), 1)[1]
    restored.restore(rows, 5)
    assert restored.reached == {1, 2} and restored.corpus_of("b") == [case(b"x"), case(b"y")]
    assert receivers(restored, 5) == ["a", "c"]


def test_a_costly_pass_runs_only_for_new_coverage_and_its_chain_goes_on():
    corpus, asked = corpus_with("none"), []
    chains = PassChains([["coverage", "branches", "ancestry"], ["coverage"]], PASSES, asked.append)
    first, _ = corpus.add("a", NewCoverage(case(b"x"), frozenset({1})), 0)
    known, _ = corpus.add("b", NewCoverage(case(b"y"), frozenset({1})), 0)
    child, _ = corpus.add("b", NewCoverage(case(b"z", parent=case(b"x")), frozenset({2})), 0)
    assert [row[1:] for each in (known, child) for row in chains.run(each)] == [("coverage", "0"), ("coverage", "1")]
    assert asked == [child] and child.message == b"NAME bobz\n"
    _, ancestry = chains.answered(child.id, ["server+0x10"])
    assert json.loads(ancestry.result) == [{"kept": first.id, "engine": "a"}]


def test_the_interval_of_a_median():
    assert median_interval([5, 1, 4, 2, 3]) == (3, 1, 5, 0.9375)
    assert median_interval(range(1, 11))[:3] == (5.5, 2, 9) and median_interval([7]) == (7, 7, 7, 0)
