"""Confirming, grouping and reducing, against a fake executor."""

from dataclasses import replace

from fakes import PROFILE, RECORDING, WATCHED, FakeExecutor, crash, named
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.oracles.registry import Oracles
from fuzzproto.report.finding_text import facts_of
from fuzzproto.triage.finding import FindingRecord, Hits, Merged
from fuzzproto.triage.index import FindingIndex
from fuzzproto.triage.replayer import Replayer
from fuzzproto.triage.triage import Triage

SEEN = Failure(FailureKind.CRASH, "SIGSEGV", "server+0x10")


def triage_of(server, earlier=()):
    news, executor = [], FakeExecutor(server)
    index = FindingIndex(earlier, RECORDING.flat_legs, news.append)
    return Triage(Replayer(executor, Oracles(WATCHED, PROFILE), lambda: False), index), index, news


def history(*names):
    return [named(name, number=number) for number, name in enumerate(names)]


def overflows(messages, memory):
    return crash() if any(len(each) > 69 for each in messages) else None


def test_a_failure_is_confirmed_on_a_fresh_target_and_reduced_to_its_cause():
    triage, index, _ = triage_of(overflows)
    triage.examine(SEEN, history(b"ann", b"x" * 500, b"bea"), seconds=4.0)
    assert (index[1].confirmed, index[1].blamed.number, index[1].reduced, triage.unreduced) == (True, 1, False, [1])
    triage.reduce_next()
    assert index[1].cause.endswith("crashes from 64 bytes") and len(index[1].cases[0].moves) == 1
    assert (index[1].seconds, index[1].oracle, index[1].recurred) == (4.0, "crash", 5)


def test_a_failure_that_takes_two_cases_keeps_just_those():
    def server(messages, memory):
        memory["armed"] = memory.get("armed") or b"arm" in b"".join(messages)
        return crash() if memory["armed"] and b"fire" in b"".join(messages) else None

    triage, index, _ = triage_of(server)
    triage.examine(SEEN, history(b"a", b"arm", *[b"b"] * 9, b"fire"), 0.0)
    triage.reduce_next()
    assert [case.number for case in index[1].cases] == [1, 11]


def test_a_failure_that_does_not_come_back_is_unconfirmed_until_it_does():
    is_broken = [False]
    triage, index, _ = triage_of(lambda messages, memory: crash() if is_broken[0] else None)
    triage.examine(SEEN, history(b"ann"), 0.0)
    assert not index.confirmed and not triage.recognises(SEEN, named(b"ann"))
    is_broken[0] = True
    triage.examine(SEEN, history(b"bea"), 0.0)
    assert [(each.id, each.hits) for each in index.confirmed] == [(1, 2)]


def test_a_known_failure_is_only_counted():
    triage, index, news = triage_of(overflows)
    triage.examine(SEEN, history(b"x" * 500), 0.0)
    assert all(triage.recognises(SEEN, named(b"y" * 99)) for _ in range(3))
    assert not triage.recognises(SEEN._replace(site="server+0x99"), named(b"y" * 99))
    index.flush()
    assert news[1:] == [Hits(1, 4)]


def test_another_workers_finding_is_neither_announced_nor_reduced_again():
    first, first_index, _ = triage_of(overflows)
    first.examine(SEEN, history(b"x" * 500), 0.0)
    triage, index, news = triage_of(overflows)
    index.adopt(replace(first_index[1], id=7, hits=30))
    triage.examine(SEEN, history(b"y" * 100), 0.0)
    index.flush()
    assert (news, triage.unreduced) == ([Hits(7, 1)], [])


def test_an_unconfirmed_finding_that_turns_out_to_be_a_known_bug_is_merged_into_it():
    triage, index, _ = triage_of(overflows)
    triage.examine(SEEN, history(b"x" * 500), 0.0)
    doubt = FindingRecord(2, FailureKind.CRASH, "SIGBUS", "SIGBUS", "", False, False, tuple(history(b"y" * 99)), hits=3)
    triage, index, news = triage_of(overflows, [index[1], doubt])
    triage.retry(doubt)
    assert news == [Merged(index[1], 2)] and index[1].hits == 4


def test_a_sequence_that_begins_with_a_case_of_calibration_is_credited_to_the_case_that_showed_it():
    cases = (named(b"bob"), named(b"ann", number=41))
    finding = FindingRecord(1, FailureKind.CRASH, "SIGBUS", "SIGBUS", "", False, True, cases, recurred=1, replays=1)
    assert facts_of(finding).startswith("found by case 42 (test)") and finding.blamed is cases[-1]
    assert facts_of(replace(finding, cases=cases[:1])).startswith("found by an experiment before the run")
