"""The loop: choose a case, play it, judge it, keep what it found."""

import gc
import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError
from fuzzproto.execute.calibrate import calibrate
from fuzzproto.execute.executor import Executor, Failure, TargetLost
from fuzzproto.execute.experiments import experiment
from fuzzproto.execute.harness import TargetSettings, open_harness
from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import Case
from fuzzproto.session.model import Session, Side
from fuzzproto.store.records import Batch, Cell
from fuzzproto.target.placement import Placement
from fuzzproto.triage.blame import HISTORY, Numbered
from fuzzproto.triage.findings import Triage

TARGET_LOST = "the target failed and did not come back"
INTERRUPTED = "it was interrupted"
_BATCH_SECONDS = 0.25
_TRIAGE_GRACE = 30.0
_LAST_WAIT = 0.1


class Started(NamedTuple):
    target: str
    sessions: list[Session]  # as the experiments left them
    heuristics: list[str]
    cases: int | None  # None when the strategies never run out
    silence: str  # how an unanswered leg is recognised
    learned: list[str]
    confirmed: int  # derived tokens that the target was seen to check


class Ended(NamedTuple):
    reason: str


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float | None = None
    cases: int | None = None
    findings: int | None = None


@dataclass(frozen=True, slots=True)
class FuzzJob:
    """Sends Started, then Batch and Finding events, then Ended."""

    sessions: Sequence[Session]
    target: TargetSettings
    plan: PlanSettings
    limits: Limits

    def run(self, channel: Channel) -> None:
        with open_harness(self.sessions, self.target, channel.note) as harness:
            calibration = calibrate(harness, revise=True)
            clock = _Clock(channel)
            executor = Executor(harness, calibration, clock.out_of_time)
            lessons = experiment(executor)
            sessions = harness.recording.sessions
            plan = Plan(Seeds(sessions, Side.CLIENT, self.target.endpoint.datagrams), self.plan)
            gc.freeze()  # the plan is large and lives to the end, so collections need not walk it
            gc.set_threshold(20_000)
            learned = [*calibration.learned, *lessons.changes]
            channel.winds_down = True
            channel.send(
                Started(
                    str(harness.endpoint),
                    sessions,
                    plan.heuristics,
                    plan.total,
                    calibration.silence,
                    learned,
                    len(lessons.confirmed),
                )
            )
            clock.start(self.limits.seconds)
            channel.send(Ended(_Loop(plan, executor, channel, clock, self.limits).run(lessons.failures)))


class _Clock:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.start(None)

    def start(self, seconds: float | None) -> None:
        self.started = time.monotonic()
        self.deadline = self.started + (seconds or math.inf)

    def out_of_time(self) -> bool:
        """Triage that is under way when the time is up may go on a little. After Ctrl-C it may not."""
        return self._channel.stopping or time.monotonic() > self.deadline + _TRIAGE_GRACE


class _Loop:
    def __init__(self, plan: Plan, executor: Executor, channel: Channel, clock: _Clock, limits: Limits) -> None:
        self._plan, self._executor, self._channel, self._clock, self._limits = plan, executor, channel, clock, limits
        self._triage = Triage(executor, channel.send)
        self._history: deque[Numbered] = deque(maxlen=HISTORY)
        self._cells: list[tuple[int, int, str, Outcome]] = []
        self._number = 0
        self._flushed = clock.started
        process = executor.harness.process
        self._placement = Placement(process) if process else None

    def run(self, early: Sequence[tuple[Failure, Case]]) -> str:
        try:
            for seen, trial in early:
                self._history.append((-1, trial))
                self._handle(seen)
            cases = self._plan.cases()
            while not (reason := self._reason_to_stop()):
                case = next(cases)
                outcome, failure = self._executor.run(case)
                self._cells.append((case.session, case.leg, case.heuristic, outcome))
                if outcome is not Outcome.REFUSED or not self._history:  # a refused case never reached the target
                    self._history.append((self._number, case))
                self._number += 1
                if failure:
                    self._handle(failure)
            if self._history and (failure := self._executor.last_check(_LAST_WAIT)):
                self._handle(failure)
        except TargetLost:
            reason = TARGET_LOST
        except JobError as error:  # what the run has found so far still deserves its summary
            self._channel.note(str(error))
            reason = TARGET_LOST
        self._flush()
        return reason

    def _handle(self, failure: Failure) -> None:
        if self._triage.is_new(failure, self._history[-1][1]):
            self._flush()  # confirming can take a while
        self._triage.examine(failure, list(self._history))
        self._history.clear()
        self._executor.recover()

    def _reason_to_stop(self) -> str | None:
        now = time.monotonic()
        if now >= self._flushed + _BATCH_SECONDS:
            self._flush()
        if self._channel.stopping:
            return INTERRUPTED
        if now >= self._clock.deadline:
            return "the time was up"
        if self._number == self._limits.cases:
            return "the number of cases was reached"
        if self._number == self._plan.total:
            return "every case was tried"
        if self._limits.findings and self._triage.confirmed >= self._limits.findings:
            return "the number of findings was reached"
        return None

    def _flush(self) -> None:
        now, cells = time.monotonic(), self._cells
        if self._placement:
            self._placement.tune(len(cells) / (now - self._flushed))
        self._flushed, self._cells = now, []
        if cells:
            tallies = Counter({Cell(*cell): cases for cell, cases in Counter(cells).items()})
            seconds = min(now, self._clock.deadline) - self._clock.started
            self._channel.send(Batch(self._number - len(cells), [cell[3] for cell in cells], tallies, seconds))
        self._triage.flush()
        if process := self._executor.harness.process:
            process.trim_output()
