"""The coordinator, with a back end whose workers only play back scripted events."""

from collections import defaultdict
from dataclasses import replace

import pytest

from fakes import TALK, WATCHED, named
from fuzzproto.api.fuzzing import FuzzRequest, new_run
from fuzzproto.api.run_recorder import RunRecorder
from fuzzproto.config.values import FeedbackKind
from fuzzproto.engine.jobs.fuzz import FuzzJob
from fuzzproto.engine.messages import Ended, NoMoreWork, SharedCases, SharedFinding, Started
from fuzzproto.engine.result import Result
from fuzzproto.engine.stats import StatsBuffer
from fuzzproto.engine.worker import Note
from fuzzproto.errors import Interrupted, JobError
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.mutate.plan import PlanSettings
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.parallel.backend import Exited
from fuzzproto.parallel.coordinator import Coordinator
from fuzzproto.parallel.interrupts import Interrupts
from fuzzproto.parallel.team import ShardedTeam
from fuzzproto.replay.player import Outcome
from fuzzproto.session.model import Side
from fuzzproto.stages.discovery_buffer import DiscoveryReport
from fuzzproto.store.reader import read_run
from fuzzproto.store.records import Ending, FeedbackStats
from fuzzproto.store.writer import create_run
from fuzzproto.transport.tcp import Tcp
from fuzzproto.triage.finding import FindingRecord, Hits, Merged
from fuzzproto.triage.index import FIRST_WORKER_ID as OWN

A, B = "job 1", "job 2"
JOB = FuzzJob([TALK], TargetConfig(WATCHED, Tcp("127.0.0.1", 7, "127.0.0.1")), PlanSettings())
START = Started("tcp://127.0.0.1:7", [TALK], [(0, 0)], [], {}, [], [], "", None, "", [], 0, FeedbackKind.NONE, 0, False)
CTRL_C = object()


class ScriptedBackend:
    """Each step is a worker's name and its next event. After the last, all that still run exit."""

    def __init__(self, steps, interrupts):
        self._steps, self._interrupts = list(steps), interrupts
        self.running, self.mail, self.interrupted = [], defaultdict(list), []

    def start(self, name, job):
        self.running.append(name)

    def post(self, name, mail):
        self.mail[name].append(mail)

    def interrupt(self, name):
        self.interrupted.append(name)

    def events(self):
        name, event = self._steps.pop(0) if self._steps else (self.running[0], Exited())
        if event is CTRL_C:
            self._interrupts.on_signal()
            return []
        if isinstance(event, Exited):
            self.running.remove(name)
        return [(name, event)]

    def received(self, name, kind):
        return [mail for mail in self.mail[name] if isinstance(mail, kind)]


def coordinate(folder, *steps, workers=2, first=((A, START),)):
    interrupts, notes = Interrupts(), []
    backend = ScriptedBackend([*first, *steps], interrupts)
    coordinator = Coordinator(backend, ShardedTeam(JOB, workers), interrupts, notes.append)
    start = coordinator.start()
    request = FuzzRequest(["talk.yaml"], Side.CLIENT, replace(WATCHED, out=str(folder / "run")))
    with create_run(new_run(request, JOB, start)) as writer:
        writer.end(coordinator.run(start, RunRecorder(writer, (), lambda news: None)))
    return read_run(folder / "run"), backend, notes


def played(first, cases, planned=None, kept=()):
    stats = StatsBuffer(first)
    stats.add([Result(named(b"x", planned=planned), Observation(Outcome.SUCCEEDED))] * cases)
    return stats.take(1.0, DiscoveryReport(kept), FeedbackStats())


def crash(number, key, case=0, **changes):
    found = FindingRecord(
        OWN + number, FailureKind.CRASH, "SIGSEGV", key, key, False, True, (named(b"x", number=case),)
    )
    return replace(found, **changes)


def test_the_cases_of_all_workers_get_one_numbering_and_a_finding_waits_for_its_number(tmp_path):
    steps = [
        (A, played(0, 10)),
        (B, played(0, 5)),
        (B, crash(0, "parse", case=5)),
        (A, played(10, 10)),
        (B, played(5, 1)),
    ]
    run, _, _ = coordinate(tmp_path, *steps)
    assert (run.next_case, run.findings[0].blamed.number) == (26, 25)


def test_a_lone_workers_finding_is_stored_before_its_case_is_counted(tmp_path):
    run, _, _ = coordinate(tmp_path, (A, played(0, 10)), (A, crash(0, "parse", case=10)), workers=1)
    assert (run.next_case, run.findings[0].blamed.number) == (10, 10)


def test_a_resumed_run_goes_on_from_the_slowest_workers_place_in_the_plan(tmp_path):
    run, _, _ = coordinate(tmp_path, (A, played(0, 1, planned=40)), (B, played(0, 1, planned=7)))
    assert run.planned == 8


def test_what_one_worker_keeps_or_confirms_goes_to_the_others(tmp_path):
    _, backend, _ = coordinate(tmp_path, (B, played(0, 1, kept=[named(b"new")])), (B, crash(0, "parse")))
    assert backend.received(A, SharedCases) == [SharedCases([named(b"new")])]
    assert [mail.finding.id for mail in backend.received(A, SharedFinding)] == [1]
    assert [type(mail) for mail in backend.mail[B]] == [FuzzJob]


def test_one_bug_from_two_workers_is_one_finding_with_all_its_hits_and_the_best_description(tmp_path):
    steps = [(A, played(0, 1)), (B, played(0, 1)), (A, crash(0, "parse")), (B, crash(0, "print"))]
    steps += [
        (B, crash(1, "parse", cause="too long")),
        (A, Hits(OWN, 5)),
        (A, Hits(2, 3)),
        (A, crash(0, "parse", hits=5)),
    ]
    run, _, _ = coordinate(tmp_path, *steps)
    assert [(each.id, each.key, each.hits, each.cause) for each in run.findings] == [
        (1, "parse", 6, "too long"),
        (2, "print", 4, ""),
    ]


def test_findings_that_one_worker_merges_are_merged_for_all(tmp_path):
    steps = [(A, played(0, 1)), (B, played(0, 1)), (A, crash(0, "parse")), (A, crash(1, "print")), (B, Hits(2, 4))]
    run, _, _ = coordinate(tmp_path, *steps, (A, Merged(crash(0, "parse", hits=2), OWN + 1)), (B, Hits(2, 5)))
    assert [(each.id, each.hits) for each in run.findings] == [(1, 7)]
    assert [path.name for path in (tmp_path / "run" / "findings").iterdir()] == ["1"]


def test_what_one_worker_has_told_apart_stays_apart(tmp_path):
    doubts = [(A, crash(number, "quiet", confirmed=False)) for number in range(2)]
    run, _, _ = coordinate(
        tmp_path, (A, played(0, 1)), (B, played(0, 1)), *doubts, (B, crash(0, "quiet", confirmed=False))
    )
    assert [each.hits for each in run.unconfirmed] == [2, 1]


@pytest.mark.parametrize(
    ("reason", "dismisses"), [(Ending.CASES, False), (Ending.FINDINGS, True), (Ending.TARGET_LOST, True)]
)
def test_some_endings_of_one_worker_end_them_all(tmp_path, reason, dismisses):
    last = Ending.EXHAUSTED if dismisses else Ending.CASES
    run, backend, _ = coordinate(tmp_path, (B, Ended(reason)), (B, Exited()), (A, Ended(last)))
    assert (run.ended, bool(backend.received(A, NoMoreWork))) == (reason, dismisses)


def test_each_ctrl_c_reaches_every_worker(tmp_path):
    run, backend, _ = coordinate(tmp_path, (A, CTRL_C), (A, played(0, 3)), (A, CTRL_C))
    assert (run.ended, run.cases, backend.interrupted) == (Ending.INTERRUPTED, 3, [A, B, A, B])


def test_a_run_that_cannot_start_leaves_no_folder(tmp_path):
    with pytest.raises(JobError, match="no such program"):
        coordinate(tmp_path, first=[(A, Exited("no such program"))])
    with pytest.raises(Interrupted):
        coordinate(tmp_path, first=[(A, CTRL_C)])
    assert not list(tmp_path.iterdir())


def test_a_warning_that_several_workers_give_is_shown_once(tmp_path):
    _, _, notes = coordinate(tmp_path, (B, Note("odd")), (A, Note("new")), first=[(A, Note("odd")), (A, START)])
    assert notes == ["odd", "new"]
