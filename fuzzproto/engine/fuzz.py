"""The job behind `fuzz` and `serve`: get to know the target, make the plan, and run the loop."""

import gc
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from fuzzproto.engine.crowds import CrowdLoop
from fuzzproto.engine.limits import Clock, Earlier, Limits
from fuzzproto.engine.loop import Loop, Orders
from fuzzproto.engine.scouts import Seat
from fuzzproto.engine.solving import SolveJob, Solver, start_solver
from fuzzproto.engine.visits import VisitLoop
from fuzzproto.engine.worker import Channel
from fuzzproto.evolve.guide import INHERITED, KEPT, Further, Guide
from fuzzproto.execute.clients.visitors import VisitorExecutor
from fuzzproto.execute.executor import Executor
from fuzzproto.execute.prepare import prepared
from fuzzproto.execute.servers.executor import ServerExecutor
from fuzzproto.execute.settings import Feedback, TargetSettings
from fuzzproto.extend.secrets import redacted
from fuzzproto.mutate.heuristics.from_plugins import PluginHeuristics, ask_plugins
from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.session.case import Case
from fuzzproto.session.model import Session
from fuzzproto.store.records import Ending

_LOOPS: dict[type, type[Loop]] = {ServerExecutor: CrowdLoop, VisitorExecutor: VisitLoop}


class Started(NamedTuple):
    target: str
    sessions: list[Session]  # as the experiments left them
    legs: list[tuple[int, int]]  # those that are mutated, each with its session
    heuristics: list[str]
    added: PluginHeuristics
    rules: list[str]
    command: list[str]  # without any secret
    digest: str
    cases: int | None  # None when the strategies never run out
    silence: str  # how an unanswered leg is recognised
    learned: list[str]
    confirmed: int | None  # derived tokens that the target was seen to check; None if the sessions were settled before
    feedback: Feedback
    words: int  # and numbers, from the target's file
    forks: bool  # it is started by its fork server


class Ended(NamedTuple):
    reason: Ending


@dataclass(frozen=True, slots=True)
class FuzzJob:
    """Sends Started, then the records of the store, then Ended."""

    sessions: Sequence[Session]
    target: TargetSettings
    plan: PlanSettings
    limits: Limits
    transcripts: bool = False
    revise: bool = True  # the sessions may change, since no stored case refers to them
    earlier: Earlier = field(default_factory=Earlier)
    inherited: Sequence[Case] = ()  # another run's corpus
    seat: Seat = field(default_factory=Seat)
    assigned: int | None = None  # in a campaign, whose manager deals out the plan: a seed for the rest

    def run(self, channel: Channel, further: Further | None = None) -> None:
        clock = Clock(channel)
        with prepared(self.sessions, self.target, channel.note, clock.out_of_time, self.revise) as (executor, lessons):
            harness = executor.harness
            harness.instruments.start(harness.process)
            seeds = Seeds(harness.recording.sessions, self.target.side, self.target.endpoint.datagrams)
            chain = harness.chain(self.plan.seed) if self.revise else None
            settings = replace(self.plan, added=ask_plugins(chain.plugins, seeds)) if chain else self.plan
            plan = Plan(seeds, settings)
            guide = self._guide(plan, executor, further)
            gc.freeze()  # the plan is large and lives to the end, so collections need not walk it
            gc.set_threshold(20_000)
            channel.winds_down = True
            channel.send(
                Started(
                    str(harness.endpoint),
                    harness.recording.sessions,
                    [message_site.move[:2] for message_site in seeds.message_sites],
                    plan.heuristics,
                    settings.added,
                    plan.rules,
                    list(map(redacted, self.target.command)),
                    plan.digest(),
                    plan.total if guide.is_blind else None,
                    executor.known.silence,
                    [*executor.known.learned, *lessons.changes],
                    len(lessons.confirmed) if self.revise else None,
                    guide.feedback,
                    guide.words,
                    harness.instruments.is_forked,
                )
            )
            clock.start(self.limits, self.earlier.seconds, self.seat.started)
            with self._solver(harness.recording.sessions, channel) as solver:
                orders = Orders(self.earlier, self.seat, self.transcripts, solver, self.assigned is not None)
                loop = _LOOPS.get(type(executor), Loop)(guide, executor, channel, clock, orders)
                channel.send(Ended(loop.run(lessons.failures)))

    def _solver(self, sessions: Sequence[Session], channel: Channel) -> AbstractContextManager[Solver | None]:
        if not self.target.guidance.solve or self.seat.place:
            return nullcontext()
        return start_solver(SolveJob(sessions, self.target, self.plan.seed), self.earlier.corpus, channel)

    def _guide(self, plan: Plan, executor: Executor, further: Further | None) -> Guide:
        planned = plan.cases(self.earlier.planned + self.seat.place, self.seat.workers)
        random = Random(f"{self.plan.seed} {self.seat.place} {self.earlier.next_case}")
        if self.assigned is not None:
            planned, random = iter(()), Random(self.assigned)
        guide = Guide(plan, planned, executor.harness, random, not isinstance(executor, VisitorExecutor), further)
        guide.take(self.earlier.corpus, KEPT)
        guide.take(self.inherited, INHERITED)
        return guide


class ScoutJob:
    """Starts early, and gets its job once the first worker knows the target."""

    def run(self, channel: Channel) -> None:
        job = channel.receive(wait=None)
        assert isinstance(job, FuzzJob)
        job.run(channel)
