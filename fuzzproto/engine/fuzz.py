"""The job behind `fuzz`: get to know the target, make the plan, and run the loop."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.engine.limits import Clock, Earlier, Limits
from fuzzproto.engine.loop import Loop
from fuzzproto.engine.worker import Channel
from fuzzproto.execute.calibrate import calibrate
from fuzzproto.execute.executor import Executor
from fuzzproto.execute.experiments import Lessons, experiment
from fuzzproto.execute.harness import open_harness
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.session.model import Session, Side


class Started(NamedTuple):
    target: str
    sessions: list[Session]  # as the experiments left them
    heuristics: list[str]
    cases: int | None  # None when the strategies never run out
    silence: str  # how an unanswered leg is recognised
    learned: list[str]
    confirmed: int | None  # derived tokens that the target was seen to check; None for a resumed run


class Ended(NamedTuple):
    reason: str


@dataclass(frozen=True, slots=True)
class FuzzJob:
    """Sends Started, then the records of the store, then Ended."""

    sessions: Sequence[Session]
    target: TargetSettings
    plan: PlanSettings
    limits: Limits
    transcripts: bool = False
    earlier: Earlier | None = None  # with this the sessions stay as they are, since the stored cases refer to them

    def run(self, channel: Channel) -> None:
        with open_harness(self.sessions, self.target, channel.note) as harness:
            calibration = calibrate(harness, revise=not self.earlier)
            clock = Clock(channel)
            executor = Executor(harness, calibration, clock.out_of_time)
            lessons = Lessons() if self.earlier else experiment(executor)
            sessions = harness.recording.sessions
            plan = Plan(Seeds(sessions, Side.CLIENT, self.target.endpoint.datagrams), self.plan)
            gc.freeze()  # the plan is large and lives to the end, so collections need not walk it
            gc.set_threshold(20_000)
            channel.winds_down = True
            channel.send(
                Started(
                    str(harness.endpoint),
                    sessions,
                    plan.heuristics,
                    plan.total,
                    calibration.silence,
                    [*calibration.learned, *lessons.changes],
                    None if self.earlier else len(lessons.confirmed),
                )
            )
            clock.start(self.limits, self.earlier.seconds if self.earlier else 0.0)
            loop = Loop(plan, executor, channel, clock, self.earlier or Earlier(), self.transcripts)
            channel.send(Ended(loop.run(lessons.failures)))
