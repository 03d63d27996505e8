"""The loop: choose a case, play it, judge it, keep what it found."""

import gc
import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.engine.batches import Batches
from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError
from fuzzproto.execute.calibrate import calibrate
from fuzzproto.execute.executor import Executor
from fuzzproto.execute.experiments import Lessons, experiment
from fuzzproto.execute.failure import Failure, FailureKind
from fuzzproto.execute.harness import open_harness
from fuzzproto.execute.liveness import TargetLost
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.case import Case
from fuzzproto.session.model import Session, Side
from fuzzproto.store.records import Finding, Logged
from fuzzproto.target.placement import Placement
from fuzzproto.triage.baseline import Known, known_among
from fuzzproto.triage.blame import HISTORY
from fuzzproto.triage.examine import Triage
from fuzzproto.triage.steering import Steering

TARGET_LOST = "the target failed and did not come back"
INTERRUPTED = "it was interrupted"
_TRIAGE_GRACE = 30.0
_REDUCTION_SHARE = 0.1  # of the time so far; the rest of it waits
_LAST_WAIT = 0.1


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
class Limits:
    """The time counts from now. Cases and findings count from the start of the run."""

    seconds: float | None = None
    cases: int | None = None
    findings: int | None = None
    baseline: Sequence[Known] = ()  # findings that do not count


@dataclass(frozen=True, slots=True)
class Earlier:
    """How far a run had come."""

    next_case: int = 0
    cases: int = 0
    seconds: float = 0.0
    findings: Sequence[Finding] = ()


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
            clock = _Clock(channel)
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
            clock.start(self.limits.seconds, self.earlier.seconds if self.earlier else 0.0)
            channel.send(Ended(_Loop(self, plan, executor, channel, clock).run(lessons.failures)))


class _Clock:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.start(None, 0.0)

    def start(self, seconds: float | None, earlier: float) -> None:
        self.started, self._earlier = time.monotonic(), earlier
        self.deadline = self.started + (seconds or math.inf)

    def stop(self) -> None:
        self.deadline = min(self.deadline, time.monotonic())

    @property
    def seconds(self) -> float:
        return self._earlier + min(time.monotonic(), self.deadline) - self.started

    def out_of_time(self) -> bool:
        """Triage that is owed when the time is up may go on a little. After Ctrl-C it may not."""
        return self._channel.stopping or time.monotonic() > self.deadline + _TRIAGE_GRACE


class _Loop:
    def __init__(self, job: FuzzJob, plan: Plan, executor: Executor, channel: Channel, clock: _Clock) -> None:
        self._job, self._plan, self._executor, self._channel, self._clock = job, plan, executor, channel, clock
        earlier = job.earlier or Earlier()
        self._triage = Triage(executor, channel.send, earlier.findings)
        self._steering = Steering()
        self._batches = Batches(channel.send, earlier.next_case)
        self._history: deque[tuple[int, Case]] = deque(maxlen=HISTORY)
        self._played = earlier.cases
        self._reducing = 0.0  # seconds so far
        self._harness = executor.harness
        self._placement = Placement(self._harness.program) if self._harness.program else None

    def run(self, early: Sequence[tuple[Failure, Case]]) -> str:
        try:
            for seen, trial in early:
                self._history.append((-1, trial))
                self._handle(seen)
            cases = self._plan.cases(self._batches.next_case)
            while not (reason := self._reason_to_stop()):
                self._play(next(cases))
            self._check_history()
            self._clock.stop()
            self._flush()
            while self._triage.owed and not self._clock.out_of_time():
                self._triage.reduce_next()
        except TargetLost:
            reason = INTERRUPTED if self._channel.stopping and self._triage.confirmed else TARGET_LOST
        except JobError as error:  # what the run has found so far still deserves its summary
            self._channel.note(str(error))
            reason = TARGET_LOST
        self._flush()
        return reason

    def _play(self, case: Case) -> None:
        began = time.time()
        if self._steering.avoids(case):
            self._batches.add(case, began, None)
            return
        transcript = self._harness.transcript = Transcript(Side.CLIENT) if self._job.transcripts else None
        outcome, failure = self._executor.run(case)
        self._harness.transcript = None
        if outcome is not Outcome.REFUSED or not self._history:  # a refused case never reached the target
            self._history.append((self._batches.next_case, case))
        try:
            if failure is None:
                self._steering.passed(case)
            else:
                self._steering.failed(case, failure.kind.is_costly)
                self._handle(failure)
        finally:  # only now, so that after a kill the run resumes with this very case
            self._batches.add(case, began, outcome, transcript.packets if transcript else ())
            self._played += 1

    def _handle(self, failure: Failure) -> None:
        if not self._triage.recognises(failure, self._history[-1][1]):
            self._flush()  # confirming can take a while
            history = [case._replace(number=number) for number, case in self._history]
            self._triage.examine(failure, history, self._clock.seconds)
        elif failure.kind is FailureKind.ERROR and not failure.lag:
            return  # the target has survived it
        self._start_afresh()

    def _check_history(self) -> None:
        """For when no next case would show that the last one did harm."""
        executor = self._executor
        if self._history and (failure := executor.aftermath(_LAST_WAIT) or executor.last_check()):
            self._handle(failure)

    def _start_afresh(self) -> None:
        self._history.clear()
        self._executor.recover()

    def _reduce_if_affordable(self, now: float) -> None:
        if self._triage.owed and self._reducing < _REDUCTION_SHARE * (now - self._clock.started) - 1:
            self._check_history()
            self._triage.reduce_next()
            self._start_afresh()
            self._reducing += time.monotonic() - now

    def _reason_to_stop(self) -> str | None:
        now, limits = time.monotonic(), self._job.limits
        if now >= self._batches.due:
            self._flush()
            self._reduce_if_affordable(now)
        if self._channel.stopping:
            return INTERRUPTED
        if now >= self._clock.deadline:
            return "the time was up"
        if limits.cases and self._played >= limits.cases:
            return "the number of cases was reached"
        if self._batches.next_case == self._plan.total:
            return "every case was tried"
        found = self._triage.confirmed if limits.findings else ()
        if limits.findings and len(found) >= limits.findings + len(known_among(found, limits.baseline)):
            return "the number of findings was reached"
        return None

    def _flush(self) -> None:
        rate = self._batches.flush(self._clock.seconds)
        if self._placement:
            self._placement.tune(rate)
        self._triage.flush()
        if logged := self._harness.journal.logged:
            self._channel.send(Logged(logged))
            logged.clear()
