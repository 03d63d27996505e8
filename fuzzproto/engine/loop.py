"""The loop: choose a case, play it, judge it, keep what it found."""

import time
from collections import deque
from collections.abc import Sequence
from sys import maxsize
from typing import NamedTuple

from fuzzproto.engine.batches import Batches
from fuzzproto.engine.limits import Clock, Earlier
from fuzzproto.engine.scouts import Alone, Assigned, Informer, Seat, Shared, Suspect, Waiting
from fuzzproto.engine.solving import Solver
from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError, extension_error
from fuzzproto.evolve.guide import KEPT, Guide
from fuzzproto.execute.executor import Executor
from fuzzproto.execute.failure import Failure, FailureKind, TargetLost
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.case import Case
from fuzzproto.store.records import Ending, Logged
from fuzzproto.triage.baseline import known_among
from fuzzproto.triage.examine import Triage
from fuzzproto.triage.steering import Steering

_REDUCTION_SHARE = 0.1  # of the time so far; the rest of it waits
_REDUCTION, _COSTLY_REDUCTION = 1.0, 10.0  # seconds that one may well take
_LAST_WAIT = 0.1


class Orders(NamedTuple):
    earlier: Earlier
    seat: Seat
    transcripts: bool
    solver: Solver | None
    is_assigned: bool  # a manager sends the work, and says when there is no more


class Loop:
    def __init__(self, guide: Guide, executor: Executor, channel: Channel, clock: Clock, orders: Orders) -> None:
        self._guide, self._executor, self._channel, self._clock = guide, executor, channel, clock
        earlier, self._seat, self._keeps_transcripts, self._solver, self._awaits_work = orders
        is_scout = bool(self._seat.place)
        self._triage = (
            Informer(executor, channel.send) if is_scout else Triage(executor, channel.send, earlier.findings)
        )
        self._has_scouts = self._seat.workers > 1 and not is_scout
        self._is_dismissed = False
        self._steering = Steering()
        self._first = earlier.next_case
        self._batches = Batches(channel.send, earlier.next_case, earlier.planned)
        self._history: deque[tuple[int, Case]] = deque(maxlen=executor.memory)
        self._played = 0
        most = clock.limits.cases
        self._most = self._seat.share(most - earlier.cases) if most else maxsize
        self._reducing = 0.0  # seconds so far
        self._discoveries, self._last_discovery = 0, time.monotonic()
        self._harness = executor.harness
        self._set_up()

    def _set_up(self) -> None:
        """For the loops that build on this one."""

    def run(self, early: Sequence[tuple[Failure, Case]]) -> Ending:
        try:
            for seen, trial in early:
                self._history.append((-1, trial))
                self._handle(seen)
            while not (reason := self._reason_to_stop()):
                if not self._guide.follow_up(self._attempt):
                    self._play_next()
            self._wind_down()
            self._await_scouts(reason)
            self._clock.stop()
            self._flush()
            while self._triage.owed and not self._clock.out_of_time():
                self._triage.reduce_next()
        except TargetLost:
            reason = Ending.INTERRUPTED if self._channel.stopping and self._triage.confirmed else Ending.TARGET_LOST
        except Exception as error:  # what the run has found so far still deserves its summary
            if not (blamed := extension_error(error)) and not isinstance(error, JobError):
                raise
            self._channel.note(str(blamed or error))
            reason = Ending.PLUGIN_FAILED if blamed else Ending.TARGET_LOST
        self._flush()
        return reason

    def _play_next(self) -> None:
        for case in self._guide.deal(1):
            self._play(case)

    def _attempt(self, case: Case) -> bool:
        is_over = self._channel.stopping or self._played >= self._most or time.monotonic() >= self._clock.deadline
        return not is_over and self._play(case)

    def _play(self, case: Case) -> bool:
        """Returns whether it was played, and did no harm."""
        began = time.time()
        if self._steering.avoids(case):
            self._batches.add(case, began, None)
            return False
        transcript = self._harness.transcript = (
            Transcript(self._harness.recording.side) if self._keeps_transcripts else None
        )
        outcome, failure, exchanges = self._executor.run(case)
        self._harness.transcript = None
        if outcome is not Outcome.REFUSED or not self._history:  # a refused case never reached the target
            self._history.append((self._batches.next_case, case))
        try:
            if failure is None:
                self._steering.passed(case)
                self._guide.saw((case,), (exchanges,))
            else:
                self._steering.failed(case, failure.kind.is_costly)
                self._handle(failure)
        finally:  # only now, so that after a kill the run resumes with this very case
            self._batches.add(case, began, outcome, transcript)
            self._played += 1
        return failure is None

    def _handle(self, failure: Failure) -> None:
        if not self._triage.recognises(failure, self._tagged(*self._history[-1])):
            self._examine(failure, [self._tagged(*each) for each in self._history])
        elif failure.kind is not FailureKind.ERROR or failure.lag:  # or else the target has survived it
            self._start_afresh()

    def _examine(self, failure: Failure, history: Sequence[Case]) -> None:
        self._flush()  # confirming can take a while
        self._triage.examine(failure, history, self._clock.seconds)
        self._start_afresh()

    def _tagged(self, number: int, case: Case) -> Case:
        return case._replace(number=self._seat.tag(number, self._first))

    def _read_mail(self, wait: float = 0) -> None:
        while (mail := self._channel.receive(wait)) is not None:
            match mail:
                case Shared(cases):
                    self._guide.take(cases, KEPT)
                    self._consult_solver(cases)
                case Suspect(failure, history) if not self._triage.recognises(failure, history[-1]):
                    self._check_history()
                    self._examine(failure, history)
                case Assigned(strategy, numbers):
                    self._guide.assign(strategy, numbers)
                case Alone():
                    self._is_dismissed, self._has_scouts, wait = self._awaits_work, False, 0

    def _consult_solver(self, kept: Sequence[Case]) -> None:
        for solution in self._solver.exchange(kept) if self._solver else ():
            self._guide.take_solution(solution)

    def _await_scouts(self, reason: Ending) -> None:
        if self._has_scouts:
            self._flush()
            self._channel.send(Waiting(reason))
        while self._has_scouts:
            self._read_mail(_LAST_WAIT)

    def _wind_down(self) -> None:
        self._check_history()

    def _check_history(self) -> None:
        """For when no next case would show that the last one did harm."""
        executor = self._executor
        if self._history and (failure := executor.aftermath(_LAST_WAIT) or executor.last_check()):
            self._handle(failure)

    def _start_afresh(self) -> None:
        self._history.clear()
        self._executor.recover()

    def _reduce_if_affordable(self, now: float) -> None:
        allowance = _REDUCTION_SHARE * (now - self._clock.started) - self._reducing
        if self._triage.owed and allowance > (_COSTLY_REDUCTION if self._triage.owes_only_costly else _REDUCTION):
            self._check_history()
            self._triage.reduce_next()
            self._start_afresh()
            self._reducing += time.monotonic() - now

    def _reason_to_stop(self) -> Ending | None:
        now, limits = time.monotonic(), self._clock.limits
        if now >= self._batches.due:
            self._flush()
            self._read_mail()
            self._reduce_if_affordable(now)
            if (discoveries := self._guide.discoveries + len(self._triage.confirmed)) > self._discoveries:
                self._discoveries, self._last_discovery = discoveries, time.monotonic()
            if limits.plateau and not self._seat.place and now > self._last_discovery + limits.plateau:
                return Ending.PLATEAU
        if self._channel.stopping:
            return Ending.INTERRUPTED
        if now >= self._clock.deadline:
            return Ending.TIME
        if self._played >= self._most:
            return Ending.CASES
        if self._is_dismissed:
            return Ending.EXHAUSTED
        if self._is_exhausted():
            if not self._awaits_work:
                return Ending.EXHAUSTED
            self._read_mail(_LAST_WAIT)
        found = self._triage.confirmed if limits.findings else ()
        if limits.findings and len(found) >= limits.findings + len(known_among(found, limits.baseline)):
            return Ending.FINDINGS
        return None

    def _is_exhausted(self) -> bool:
        return self._guide.is_spent

    def _flush(self) -> float:
        """Returns the cases per second since the last time."""
        learned = self._guide.learned()
        rate = self._batches.flush(self._clock.seconds, learned)
        self._consult_solver(learned.kept)
        self._triage.flush()
        if logged := self._harness.journal.logged:
            self._channel.send(Logged(logged))
            logged.clear()
        return rate
