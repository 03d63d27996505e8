"""Plays the clean sessions throughout the run, and gets back in when the target has stopped serving them."""

import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import cycle

from fuzzproto.calibrate.reach import describe_answer
from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.result import Result
from fuzzproto.engine.tasks.base import Task
from fuzzproto.execute.executor import Executor
from fuzzproto.oracles.registry import Oracles
from fuzzproto.replay.player import GREETING, Outcome
from fuzzproto.replay.reach import failed_step
from fuzzproto.replay.refusals import Answer, answers_of
from fuzzproto.session.case import Case, clean_case
from fuzzproto.session.describe import describe_case
from fuzzproto.session.text import duration
from fuzzproto.stages.base import QueueStage
from fuzzproto.triage.backoff import CrashBackoff

_LEAST_GAP, _CHECK_SHARE = 1.0, 0.02  # seconds, and of the time, for the checks that nothing has called for
_SEARCH_SHARE, _FIRST_SEARCH = 0.05, 3.0  # of the time, and seconds, for finding the cases that do it
_LONGEST_WAIT = 90.0  # seconds; a ban often lasts a minute
_LONGEST_PAUSE = 5.0
_MOST_FALSE_ALARMS = 64
_SHUT_OUT = (Outcome.UNREACHED, Outcome.CLOSED, Outcome.RESET)


class LockedOut(Exception):
    """The target answers, but neither a restart nor waiting makes it serve the clean session again."""


class LockoutWatch(Task):
    def __init__(
        self,
        executor: Executor,
        oracles: Oracles,
        failures: FailureHandler,
        backoff: CrashBackoff,
        clock: RunClock,
        retries: QueueStage,
        can_restart: bool,
        note: Callable[[str], None],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._executor, self._oracles, self._failures, self._backoff = executor, oracles, failures, backoff
        self._clock, self._can_restart, self._note, self._sleep = clock, can_restart, note, sleep
        profile = executor.profile
        self._recording = profile.recording
        self._sessions = [number for number, replies in enumerate(profile.recording.replies) if replies]
        self._turns = cycle(self._sessions)
        self._next_check = clock.now() + _LEAST_GAP
        self._suspicions_ignored = self._to_ignore = 0
        self._search_seconds = 0.0
        self._told: set[str] = set()
        self._retries = retries

    def tick(self) -> None:
        started = self._clock.now()
        if self._sessions and started >= self._next_check and not self._check(next(self._turns)):
            self._next_check = started + max(_LEAST_GAP, (self._clock.now() - started) / _CHECK_SHARE)

    def on_results(self, first_number: int, results: Sequence[Result]) -> None:
        """A case that fails before its mutation calls for a check at once, unless those keep finding nothing."""
        suspicious = [result.case for result in results if self._is_suspicious(result)]
        if not suspicious:
            return
        if self._to_ignore:
            self._to_ignore -= 1
        elif self._check(suspicious[0].session):
            self._suspicions_ignored = 0
            # Only the plan's cases are played again, and only once. Other stages soon make their like.
            self._retries.add([case._replace(planned=None) for case in suspicious if case.planned is not None])
        else:
            self._to_ignore = self._suspicions_ignored = min(_MOST_FALSE_ALARMS, 2 * self._suspicions_ignored + 1)

    def _is_suspicious(self, result: Result) -> bool:
        case, observation, failure = result
        if failure or not observation or observation.outcome not in _SHUT_OUT:
            return False
        if observation.shortcut and observation.shortcut.earlier:  # that says nothing about a new connection
            return False
        if observation.outcome is Outcome.UNREACHED:
            return (case.session, case.leg) not in self._executor.profile.reach.unreachable
        return not any(exchange.received for exchange in observation.exchanges)

    def _check(self, session: int) -> bool:
        """Returns whether the target had locked us out, and lets us in again."""
        if session not in self._sessions or not self._refusal(session, is_counted=True):
            return False
        history = self._failures.history
        if not (refusal := self._refusal(session, is_counted=True)):  # a datagram can be lost
            return False
        problem, answer = refusal
        if self._can_restart:
            self._failures.restart()
            if not self._refusal(session):
                self._blame(session, problem, history)
                return True
        if answer in (Answer.DENIAL, Answer.ENDED):
            self._wait(session, problem, history)
            return True
        self._tell(f"the clean session no longer works: {problem}. A case may have changed the target's data")
        self._sessions.remove(session)
        self._turns = cycle(self._sessions)
        return False

    def _refusal(self, session: int, is_counted: bool = False) -> tuple[str, Answer] | None:
        """Plays the clean session. If the target fails on it, that is for triage."""
        recording, refused = self._recording, self._executor.profile.reach.refused
        case = clean_case(session, recording.clean[session], "clean-check")
        observation = self._executor.run(case)
        failure = self._oracles.judge(case, observation)
        if is_counted and not failure and observation.outcome is Outcome.UNANSWERED:  # a restart would hide a hang
            observation = observation._replace(target=self._executor.probe().target)
            failure = self._oracles.judge(case, observation)
        if is_counted:
            self._failures.take_unnumbered(Result(case, observation, failure))
        if failure or observation.outcome is Outcome.REFUSED:
            return None
        usual = {leg: reply for leg, reply in recording.replies[session].items() if (session, leg) not in refused}
        exchanges = {exchange.leg: exchange for exchange in observation.exchanges}
        answers = answers_of(usual, exchanges, observation.outcome)
        if not (failed := failed_step(answers, [move.leg for move in case.moves])):
            return None
        where = "on connecting" if failed.leg == GREETING else f"at {recording.name(session, failed.leg)}"
        data = exchanges[failed.leg].received if failed.leg in exchanges else b""
        is_shut_out = Answer.ENDED in answers.values()
        return (
            f"{where} the target {describe_answer(failed.answer, data)}",
            Answer.ENDED if is_shut_out else failed.answer,
        )

    def _blame(self, session: int, problem: str, history: Sequence[Case]) -> None:
        culprit = next(filter(self._backoff.is_restricted, reversed(history)), None)
        if not culprit and (culprit := self._find_culprit(session, history)):
            self._tell(
                f"after {self._describe(culprit)} the clean session stopped working: {problem}. "
                "The target is restarted whenever that happens, and fewer cases like that one are played"
            )
        if culprit:
            self._backoff.restrict(culprit)
        else:
            self._tell(f"the clean session stopped working: {problem}. The target is restarted whenever that happens")

    def _find_culprit(self, session: int, history: Sequence[Case]) -> Case | None:
        """The first case after which a fresh target refuses. It may only be the last of several, such as bad logins."""
        clock, started = self._clock, self._clock.now()
        deadline = started + _FIRST_SEARCH + _SEARCH_SHARE * (started - clock.started) - self._search_seconds

        def locks(count: int) -> bool:
            self._executor.recover()
            for case in history[:count]:
                if clock.now() > deadline or clock.is_interrupted():
                    raise TimeoutError
                self._executor.run(case)
            return bool(self._refusal(session))

        try:
            count = bisect_left(range(len(history) + 1), True, key=locks)
        except TimeoutError:
            count = 0
        self._failures.restart()
        self._search_seconds += clock.now() - started
        return history[count - 1] if 0 < count <= len(history) else None

    def _wait(self, session: int, problem: str, history: Sequence[Case]) -> None:
        """Nothing can be replayed here, so the last case that the target rejected gets the blame."""
        clock, started = self._clock, self._clock.now()
        self._tell(f"the target has locked fuzzproto out: {problem}. Waiting up to {duration(_LONGEST_WAIT)} each time")
        while self._refusal(session):
            waited = clock.now() - started
            if clock.is_interrupted():
                return
            if waited > _LONGEST_WAIT or clock.now() >= clock.deadline:
                raise LockedOut
            self._sleep(min(_LONGEST_PAUSE, 0.05 + waited / 2, clock.deadline - clock.now()))
        if culprit := self._failures.last_rejected:
            self._backoff.restrict(culprit)

    def _describe(self, case: Case) -> str:
        name = f"case {case.number + 1:,}" if case.number >= 0 else "a check"
        return f"{name} ({describe_case(case, self._recording.sessions)})"

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._note(text)
