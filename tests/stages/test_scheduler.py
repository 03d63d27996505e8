"""Stages, the scheduler and the corpus's admission, against a fake executor."""

from collections import Counter
from itertools import count

from fakes import NAME, RECORDING, TALK, crash, fake_run, named, stage_context
from fuzzproto.feedback.replies import ReplyFeedback
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit, Splice
from fuzzproto.stages import registry
from fuzzproto.stages.base import QueueStage, SequentialStage, Stage
from fuzzproto.stages.corpus import Provenance
from fuzzproto.stages.registry import make_stages
from fuzzproto.stages.scheduler import Scheduler


def endless(label, share=1.0):
    stage = QueueStage(cases=(named(b"x", heuristic=label) for _ in count()))
    stage.share = share
    return stage


def guided(cases, server, monkeypatch, stages=(), can_replay=True, shared=(), **limits):
    """With reply feedback, and only these stages beside the given cases."""
    monkeypatch.setattr(registry, "STAGES", list(stages))
    context = stage_context()
    made = make_stages(context, [ReplyFeedback([TALK], True)], cases, can_replay=can_replay)
    made.shared.take(shared)
    return context, fake_run(made.scheduler, server, **limits)


def first_message(case):
    return RECORDING.flat_legs[0][0].render(case.moves[0].edits)


def refuses_long_names(messages, memory):
    return b"501 too long\n" if len(messages[0]) > 106 else None


LONG = Case(((Move(0, 0, (Edit(NAME, Splice(b"A", 4000)),)), Move(0, 2)),), 0, 0, "long-run")


def test_stages_share_the_cases_by_their_shares():
    run = fake_run(
        Scheduler([endless("a", 3), endless("b", 1), QueueStage(cases=[named(b"x", heuristic="c")])]), most=4000
    )
    labels = Counter(case.heuristic for case in run.executor.played)
    assert 2.8 < labels["a"] / labels["b"] < 3.2 and labels["c"] == 1


def test_a_stage_is_told_of_its_own_cases_and_gets_nothing_for_one_that_failed():
    class Listening(QueueStage):
        def __init__(self, *names):
            super().__init__(cases=map(named, names))
            self.heard = []

        def observe(self, case, observation):
            self.heard.append((first_message(case), observation is not None))

    one, other = Listening(b"ann", b"boom"), Listening(b"cy")
    fake_run(Scheduler([one, other]), lambda messages, _: crash() if b"boom" in b"".join(messages) else None)
    assert (one.heard, other.heard) == ([(b"NAME ann\n", True), (b"NAME boom\n", False)], [(b"NAME cy\n", True)])


def test_a_sequential_stage_goes_first_and_builds_on_each_observation():
    class Bisecting(SequentialStage):
        found = None

        def next_work(self):
            return None if self.found else self.search(1, 1000)

        def search(self, low, high):
            while low < high:
                middle = (low + high) // 2
                observation = yield named(b"A" * middle)
                low, high = (
                    (low, middle) if observation.exchanges[0].received.startswith(b"501") else (middle + 1, high)
                )
            self.found = low

    stage = Bisecting(None)
    run = fake_run(Scheduler([endless("other")], follow_ups=[stage]), refuses_long_names, most=20)
    assert stage.found == 101 and [case.heuristic for case in run.executor.played] == ["test"] * 10 + ["other"] * 10


def test_a_case_with_a_new_reply_is_played_again_trimmed_and_kept(monkeypatch):
    context, run = guided([named(b"ann"), LONG, named(b"B" * 200)], refuses_long_names, monkeypatch)
    recorded, kept = context.corpus.entries
    assert (recorded.provenance, first_message(kept.case)) == (Provenance.RECORDED, b"NAME " + b"A" * 101 + b"\n")
    assert [case.connections for case in context.discoveries.take().kept] == [kept.case.connections]
    assert {case.heuristic for case in run.executor.played} == {"unchanged", "test", "long-run", "replay", "trim"}


def test_a_case_that_is_being_trimmed_at_the_end_is_still_kept(monkeypatch):
    context, _ = guided([LONG], refuses_long_names, monkeypatch, most=6)
    assert 107 < len(first_message(context.corpus.entries[1].case)) < 4006


def test_a_reply_that_does_not_come_again_keeps_nothing(monkeypatch):
    replies = iter([b"503 busy\n"])
    context, _ = guided([LONG], lambda messages, _: next(replies, None) if len(messages[0]) > 99 else None, monkeypatch)
    assert len(context.corpus.entries) == 1


def test_where_nothing_can_be_replayed_a_case_is_kept_on_first_sight(monkeypatch):
    context, run = guided([LONG], refuses_long_names, monkeypatch, can_replay=False)
    assert (len(run.executor.played), context.corpus.entries[1].case.connections) == (2, LONG.connections)


def test_a_case_from_another_worker_is_kept_untrimmed_and_not_reported_again(monkeypatch):
    context, _ = guided([], refuses_long_names, monkeypatch, shared=[LONG])
    assert context.corpus.entries[1].case.connections == LONG.connections and not context.discoveries.take().kept


def test_the_case_that_was_new_in_a_batch_is_singled_out(monkeypatch):
    calm = [named(b"ann") for _ in range(620)]
    context, run = guided([*calm[:600], named(b"B" * 101), *calm[600:]], refuses_long_names, monkeypatch, batch=16)
    assert run.executor.batches and first_message(context.corpus.entries[1].case) == b"NAME " + b"B" * 101 + b"\n"


def test_a_stage_in_the_registry_gets_each_new_entry_and_its_turn(monkeypatch):
    class Doubling(Stage):
        def __init__(self, context):
            self.waiting = []

        def on_new_entry(self, entry):
            self.waiting.append(entry.case.with_moves(entry.case.moves * 2)._replace(heuristic="doubled"))

        def next_cases(self, most):
            cases, self.waiting = self.waiting[:most], self.waiting[most:]
            return cases

    _, run = guided([LONG], refuses_long_names, monkeypatch, stages=[Doubling])
    assert [len(case.moves) for case in run.executor.played if case.heuristic == "doubled"] == [4, 4]
