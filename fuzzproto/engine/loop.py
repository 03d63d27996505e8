"""The loop: choose a case, play it, judge it, keep what it found."""

import time
from collections import deque
from collections.abc import Iterator, Sequence

from fuzzproto.engine.batches import Batches
from fuzzproto.engine.limits import Clock, Earlier
from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError, extension_error
from fuzzproto.execute.executor import Executor
from fuzzproto.execute.failure import Failure, FailureKind, TargetLost
from fuzzproto.mutate.plan import Plan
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


class Loop:
    def __init__(
        self, plan: Plan, executor: Executor, channel: Channel, clock: Clock, earlier: Earlier, transcripts: bool
    ) -> None:
        self._plan, self._executor, self._channel, self._clock = plan, executor, channel, clock
        self._keeps_transcripts = transcripts
        self._triage = Triage(executor, channel.send, earlier.findings)
        self._steering = Steering()
        self._batches = Batches(channel.send, earlier.next_case)
        self._history: deque[tuple[int, Case]] = deque(maxlen=executor.memory)
        self._played = earlier.cases
        self._reducing = 0.0  # seconds so far
        self._harness = executor.harness
        self._set_up()

    def _set_up(self) -> None:
        """For the loops that build on this one."""

    def run(self, early: Sequence[tuple[Failure, Case]]) -> Ending:
        try:
            for seen, trial in early:
                self._history.append((-1, trial))
                self._handle(seen)
            cases = self._plan.cases(self._batches.next_case)
            while not (reason := self._reason_to_stop()):
                self._play_next(cases)
            self._wind_down()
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

    def _play_next(self, cases: Iterator[Case]) -> None:
        self._play(next(cases))

    def _play(self, case: Case) -> None:
        began = time.time()
        if self._steering.avoids(case):
            self._batches.add(case, began, None)
            return
        transcript = self._harness.transcript = (
            Transcript(self._harness.recording.side) if self._keeps_transcripts else None
        )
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
            self._batches.add(case, began, outcome, transcript)
            self._played += 1

    def _handle(self, failure: Failure) -> None:
        if not self._triage.recognises(failure, self._history[-1][1]):
            self._flush()  # confirming can take a while
            history = [case._replace(number=number) for number, case in self._history]
            self._triage.examine(failure, history, self._clock.seconds)
        elif failure.kind is FailureKind.ERROR and not failure.lag:
            return  # the target has survived it
        self._start_afresh()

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
            self._reduce_if_affordable(now)
        if self._channel.stopping:
            return Ending.INTERRUPTED
        if now >= self._clock.deadline:
            return Ending.TIME
        if limits.cases and self._played >= limits.cases:
            return Ending.CASES
        if self._batches.next_case == self._plan.total:
            return Ending.EXHAUSTED
        found = self._triage.confirmed if limits.findings else ()
        if limits.findings and len(found) >= limits.findings + len(known_among(found, limits.baseline)):
            return Ending.FINDINGS
        return None

    def _flush(self) -> float:
        """Returns the cases per second since the last time."""
        rate = self._batches.flush(self._clock.seconds)
        self._triage.flush()
        if logged := self._harness.journal.logged:
            self._channel.send(Logged(logged))
            logged.clear()
        return rate
