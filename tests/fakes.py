"""A clock and an executor that need no target and never sleep, and the parts of a run around them."""

from random import Random
from types import SimpleNamespace

from fuzzproto.config.settings import Settings
from fuzzproto.config.values import FeedbackKind
from fuzzproto.engine.batch_sizer import BatchSizer
from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.limits import Limits
from fuzzproto.engine.loop import FuzzLoop
from fuzzproto.engine.runner import CaseRunner
from fuzzproto.engine.stats import StatsBuffer
from fuzzproto.engine.tasks.reduction import ReductionTask
from fuzzproto.engine.triage_budget import TriageBudget
from fuzzproto.execute.executor import PLAIN, Executor
from fuzzproto.execute.instrumentation import Instrumentation
from fuzzproto.execute.observation import Observation, TargetState
from fuzzproto.execute.profile import Profile
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.sites import Seeds
from fuzzproto.oracles.registry import Oracles
from fuzzproto.process.target import ExitStatus
from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit, replace
from fuzzproto.session.model import Side
from fuzzproto.stages.base import QueueStage, StageContext
from fuzzproto.stages.discovery_buffer import DiscoveryReport
from fuzzproto.stages.scheduler import Scheduler
from fuzzproto.store.records import FeedbackStats
from fuzzproto.transport.player_connection import Timing
from fuzzproto.triage.backoff import CrashBackoff
from fuzzproto.triage.index import FindingIndex
from fuzzproto.triage.replayer import Replayer
from fuzzproto.triage.triage import Triage
from helpers import session

TALK = session(b">NAME bob\n", b"<200 hello\n", b">TOTAL\n", b"<200 zero\n")
RECORDING = Recording([TALK], Side.CLIENT, False)
PROFILE = Profile(RECORDING, Timing(1, 1, 1), patience=3)
NAME = next(leaf.id for leaf in RECORDING.flat_legs[0][0].leaves if leaf.data == b"bob")
WATCHED = Settings(command=("server",))
CASE_SECONDS = 0.01


class FakeClock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now


def named(text, **changes):
    """The clean case with another name."""
    return Case(((Move(0, 0, (Edit(NAME, replace(text)),)), Move(0, 2)),), 0, 0, "test")._replace(**changes)


def crash(site="server+0x10"):
    return TargetState(ExitStatus(-11, site))


class FakeExecutor(Executor):
    """`server` gets the messages of a case and the memory of the current process, a dict.

    It returns a TargetState, or the reply to the first message, or None for the usual one.
    """

    def __init__(self, server=lambda messages, memory: None, clock=None, profile=PROFILE):
        super().__init__(profile)
        self._server, self._clock = server, clock or FakeClock()
        self._memory = {}
        self.played, self.batches, self.restarts = [], [], 0

    def run(self, case, options=PLAIN):
        self._clock.now += CASE_SECONDS
        self.played.append(case)
        flat_legs = self.profile.recording.flat_legs
        messages = [
            flat_legs[move.session][move.leg].render(move.changes) for moves in case.connections for move in moves
        ]
        result = self._server(messages, self._memory)
        if isinstance(result, TargetState):
            return Observation(Outcome.CLOSED, target=result)
        exchange = Exchange(0, b"".join(messages[:1]), result or b"200 hello\n", 1, Outcome.SUCCEEDED)
        return Observation(Outcome.SUCCEEDED, [exchange])

    def run_batch(self, cases, options=PLAIN):
        """As on a real server, all of its cases see the same state."""
        self.batches.append(len(cases))
        self._memory["at once"] = len(cases)
        observations = super().run_batch(cases, options)
        del self._memory["at once"]
        state = next((each.target for each in observations if each.target != TargetState()), TargetState())
        return [each._replace(target=state, is_batched=True) for each in observations]

    def recover(self, hold=False):
        self._memory, self.restarts = {}, self.restarts + 1


def stage_context(sessions=(TALK,), seed=1, settings=WATCHED, feedback=FeedbackKind.REPLIES, weights=None):
    seeds, recording = Seeds(sessions, Side.CLIENT, False), Recording(sessions, Side.CLIENT, False)
    plan, index = Plan(seeds, PlanSettings(seed, weights=weights or {})), MutationIndex(seeds, recording.flat_legs)
    return StageContext(
        settings, plan, index, Instrumentation(feedback), Random(seed), feedback is not FeedbackKind.NONE
    )


def fake_run(
    cases, server=lambda messages, memory: None, batch=None, tasks=(), settings=WATCHED, seconds=None, **limits
):
    """Runs the loop over a list of cases, or over a scheduler. `most` limits the number of cases."""
    time, news = FakeClock(), []
    clock, executor = RunClock(lambda: False, time), FakeExecutor(server, time)
    clock.start(seconds)
    scheduler = cases if isinstance(cases, Scheduler) else Scheduler([QueueStage(cases=cases)])
    oracles, backoff, stats = Oracles(settings, PROFILE), CrashBackoff(), StatsBuffer()
    index = FindingIndex((), RECORDING.flat_legs, news.append)
    budget = TriageBudget(clock, seconds)
    triage = Triage(Replayer(executor, oracles, budget.out_of_time), index)
    failures = FailureHandler(executor, oracles, triage, backoff, budget, clock)
    runner = CaseRunner(scheduler, executor, oracles, backoff, failures, BatchSizer(batch and (lambda: batch)))
    bounds = Limits(clock, index, limits.pop("most", None), **limits)
    all_tasks = [*tasks, ReductionTask(triage, index, failures, budget, clock)]
    ending = FuzzLoop(scheduler, runner, failures, stats, bounds, clock, all_tasks).run()
    index.flush()
    update = stats.take(clock.seconds, DiscoveryReport(), FeedbackStats())
    return SimpleNamespace(ending=ending, executor=executor, stats=update, findings=index.confirmed, news=news)
