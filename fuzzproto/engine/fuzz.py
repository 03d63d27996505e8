"""The job behind `fuzz` and `serve`: get to know the target, make the plan, and run the loop."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fuzzproto.engine.crowds import CrowdLoop
from fuzzproto.engine.limits import Clock, Earlier, Limits
from fuzzproto.engine.loop import Loop
from fuzzproto.engine.visits import VisitLoop
from fuzzproto.engine.worker import Channel
from fuzzproto.execute.clients.visitors import VisitorExecutor
from fuzzproto.execute.prepare import prepared
from fuzzproto.execute.servers.executor import ServerExecutor
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.extend.secrets import redacted
from fuzzproto.mutate.heuristics.added import Added, ask_plugins
from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.session.model import Session
from fuzzproto.store.records import Ending

_LOOPS: dict[type, type[Loop]] = {ServerExecutor: CrowdLoop, VisitorExecutor: VisitLoop}


class Started(NamedTuple):
    target: str
    sessions: list[Session]  # as the experiments left them
    legs: list[tuple[int, int]]  # those that are mutated, each with its session
    heuristics: list[str]
    added: Added
    rules: list[str]
    command: list[str]  # without any secret
    digest: str
    cases: int | None  # None when the strategies never run out
    silence: str  # how an unanswered leg is recognised
    learned: list[str]
    confirmed: int | None  # derived tokens that the target was seen to check; None for a resumed run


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
    earlier: Earlier | None = None  # with this the sessions stay as they are, since the stored cases refer to them

    def run(self, channel: Channel) -> None:
        clock = Clock(channel)
        with prepared(self.sessions, self.target, channel.note, clock.out_of_time, not self.earlier) as ready:
            executor, lessons = ready
            harness, calibration = executor.harness, executor.known
            sessions = harness.recording.sessions
            seeds = Seeds(sessions, self.target.side, self.target.endpoint.datagrams)
            chain = None if self.earlier else harness.chain(self.plan.seed)
            settings = replace(self.plan, added=ask_plugins(chain.plugins, seeds)) if chain else self.plan
            plan = Plan(seeds, settings)
            gc.freeze()  # the plan is large and lives to the end, so collections need not walk it
            gc.set_threshold(20_000)
            channel.winds_down = True
            channel.send(
                Started(
                    str(harness.endpoint),
                    sessions,
                    [spot.move[:2] for spot in seeds.spots],
                    plan.heuristics,
                    settings.added,
                    plan.rules,
                    list(map(redacted, self.target.command)),
                    plan.digest(),
                    plan.total,
                    calibration.silence,
                    [*calibration.learned, *lessons.changes],
                    None if self.earlier else len(lessons.confirmed),
                )
            )
            clock.start(self.limits, self.earlier.seconds if self.earlier else 0.0)
            loop = _LOOPS.get(type(executor), Loop)(
                plan, executor, channel, clock, self.earlier or Earlier(), self.transcripts
            )
            channel.send(Ended(loop.run(lessons.failures)))
