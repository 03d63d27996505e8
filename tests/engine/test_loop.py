"""The loop with a fake executor and clock."""

from itertools import count, islice

from fakes import CASE_SECONDS, crash, fake_run, named, stage_context
from fuzzproto.engine.loop import TICK
from fuzzproto.engine.tasks.base import Task
from fuzzproto.execute.observation import Output, Stall, StallKind, TargetState
from fuzzproto.feedback.replies import ReplyFeedback
from fuzzproto.oracles import registry
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.process.target import Usage
from fuzzproto.replay.player import Outcome
from fuzzproto.stages.registry import make_stages
from fuzzproto.store.records import Ending

CALM = [named(b"ann") for _ in range(600)]  # enough for batches to begin


def endless():
    return (named(b"%d" % number) for number in count())


def crashes_on(*words):
    def server(messages, memory):
        return next((crash(f"server+{word.hex()}") for word in words if any(word in each for each in messages)), None)

    return server


def test_it_plays_the_cases_in_order_until_there_are_none():
    cases = list(islice(endless(), 20))
    run = fake_run(cases)
    assert (run.ending, run.executor.played, run.stats.outcomes) == (Ending.EXHAUSTED, cases, [Outcome.SUCCEEDED] * 20)


def test_each_limit_ends_it():
    by_cases, by_time, by_plateau = (
        fake_run(endless(), most=7),
        fake_run(endless(), seconds=1),
        fake_run(endless(), plateau=2),
    )
    assert (by_cases.ending, len(by_cases.executor.played)) == (Ending.CASES, 7)
    assert by_time.ending is Ending.TIME and abs(len(by_time.executor.played) - 1 / CASE_SECONDS) <= 1
    assert by_plateau.ending is Ending.PLATEAU and abs(len(by_plateau.executor.played) - 2 / CASE_SECONDS) <= 1
    by_findings = fake_run(endless(), crashes_on(b"13", b"21", b"34"), findings=2)
    assert (by_findings.ending, len(by_findings.findings), len(by_findings.stats.outcomes)) == (Ending.FINDINGS, 2, 22)


def test_a_limit_on_cases_is_exact_in_the_middle_of_a_batch():
    run = fake_run(endless(), batch=16, most=530)
    assert len(run.stats.outcomes) == 530 and sum(run.executor.batches) == 30


def test_tasks_get_their_turns_by_the_clock_and_see_every_result():
    class Counting(Task):
        ticks = finished = 0
        numbers = ()

        def tick(self):
            self.ticks += 1

        def on_results(self, first_number, results):
            self.numbers += tuple(range(first_number, first_number + len(results)))

        def finish(self):
            self.finished += 1

    task = Counting()
    fake_run(endless(), tasks=[task], most=1000, batch=16)
    assert 0.7 < task.ticks / (1000 * CASE_SECONDS / TICK) <= 1
    assert (task.numbers, task.finished) == (tuple(range(1000)), 1)


def test_batches_begin_after_a_calm_spell_and_pause_after_a_failure():
    cases = [*CALM, named(b"boom"), *(named(b"bea") for _ in range(1900))]
    run = fake_run(cases, crashes_on(b"boom"), batch=16)
    assert max(run.executor.batches) == 16 and 100 <= sum(run.executor.batches) <= 120
    assert not fake_run(CALM[:400], batch=16).executor.batches


def test_a_crash_in_a_batch_is_put_on_its_case_and_the_others_are_counted_once():
    run = fake_run([*CALM, named(b"boom"), *islice(endless(), 30)], crashes_on(b"boom"), batch=16)
    (finding,) = run.findings
    assert (finding.blamed.number, finding.hits) == (600, 1)
    assert run.stats.outcomes == [Outcome.SUCCEEDED] * 600 + [Outcome.CRASHED] + [Outcome.SUCCEEDED] * 30


def test_every_case_of_a_batch_is_judged(monkeypatch):
    class Rude(Oracle):
        name = "rude"

        def judge(self, case, observation):
            if any(b"go away" in exchange.received for exchange in observation.exchanges):
                return Failure(FailureKind.ERROR, "was rude", self_evident=True)
            return None

    monkeypatch.setattr(registry, "ORACLES", [*registry.ORACLES, Rude])
    for position in range(600, 616):
        cases = [*CALM, *islice(endless(), 30)]
        cases[position] = named(b"eve")
        run = fake_run(cases, lambda messages, _: b"go away\n" if b"eve" in b"".join(messages) else None, batch=16)
        assert [(each.blamed.number, each.oracle) for each in run.findings] == [(position, "rude")]


def test_a_crash_that_only_a_batch_brings_about_is_kept_with_its_connections():
    def server(messages, memory):
        memory["guests"] = memory.get("guests", 0) if "at once" in memory else 0
        memory["guests"] += sum(b"guest" in each for each in messages)
        return crash() if memory["guests"] > 1 else None

    (finding,) = fake_run([*CALM, named(b"guest"), named(b"guest"), *islice(endless(), 30)], server, batch=16).findings
    assert [len(case.connections) for case in finding.cases] == [2]


def test_what_only_adds_up_in_a_batch_is_no_finding():
    spike, stall = TargetState(usage=Usage(memory=1 << 30)), TargetState(stall=Stall(StallKind.NO_ANSWER, "", True))
    for state, batches in ((spike, 2), (stall, 1)):
        run = fake_run(endless(), lambda _, memory, state=state: state if "at once" in memory else None, 16, most=3000)
        assert (run.news, len(run.executor.batches), set(run.stats.outcomes)) == ([], batches, {Outcome.SUCCEEDED})


def test_cases_like_those_that_keep_failing_are_skipped_unless_they_are_required():
    skipped = fake_run([named(b"boom") for _ in range(50)], crashes_on(b"boom"))
    required = fake_run([named(b"boom", is_required=True) for _ in range(50)], crashes_on(b"boom"))
    assert skipped.stats.outcomes.count(None) > 35 and required.stats.outcomes == [Outcome.CRASHED] * 50
    assert [each.hits for each in required.findings] == [50]


def test_a_known_error_that_the_target_survives_costs_no_restart():
    text = "a.c:1:2: runtime error: signed integer overflow\n"

    def server(messages, memory):
        return TargetState(output=Output(text, text, True)) if b"odd" in b"".join(messages) else None

    few, many = (fake_run([named(b"odd", is_required=True) for _ in range(size)], server) for size in (2, 40))
    assert few.executor.restarts == many.executor.restarts and many.findings[0].hits == 40


def test_a_label_steers_nothing():
    def played(relabel):
        context = stage_context()
        planned = map(relabel, context.plan.cases())
        scheduler = make_stages(context, [ReplyFeedback(context.plan.seeds.sessions, True)], planned).scheduler
        for stage in list(scheduler._used):
            stage.next_cases = lambda most, own=stage.next_cases: list(map(relabel, own(most)))

        def server(messages, memory):
            sent = b"".join(messages)
            return crash() if len(sent) > 300 else b"%d odd\n" % (500 + len(sent) % 7) if b"bob" not in sent else None

        run = fake_run(scheduler, server, most=1500)
        return [case.connections for case in run.executor.played], run.stats.outcomes

    usual, outcomes = played(lambda case: case)
    assert None in outcomes and Outcome.CRASHED in outcomes
    for label in ("fixed", "solver", "unchanged", "byte-sweep"):
        assert played(lambda case, label=label: case._replace(heuristic=label)) == (usual, outcomes)
