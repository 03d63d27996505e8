"""Remembers the cases since the target was last fresh, passes failures on to triage, and restarts the target."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.result import Result
from fuzzproto.engine.triage_budget import TriageBudget
from fuzzproto.execute.executor import Executor
from fuzzproto.execute.observation import Observation
from fuzzproto.oracles.failure import Failure
from fuzzproto.oracles.registry import Oracles
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import Case, Moves, clean_case, merged
from fuzzproto.triage.backoff import CrashBackoff
from fuzzproto.triage.triage import Triage

_LAST_WAIT = 0.1
_MOST_STAND_INS = 16_000
_REFUSED, _REJECTED = Outcome.REFUSED, Outcome.REJECTED


# A case's number, the case, the moves that were sent if not all, and whether they went on the last case's connection.
_Played = tuple[int, Case, Moves | None, bool]


class FailureHandler:
    def __init__(
        self,
        executor: Executor,
        oracles: Oracles,
        triage: Triage,
        backoff: CrashBackoff,
        budget: TriageBudget,
        clock: RunClock,
        before_triage: Callable[[], None] = lambda: None,
    ) -> None:
        """`before_triage` is called before a new failure is confirmed, which can take a while."""
        self._executor, self._oracles, self._triage, self._backoff = executor, oracles, triage, backoff
        self._budget, self._clock, self._before_triage = budget, clock, before_triage
        self._history: deque[_Played] = deque(maxlen=executor.history_size)
        self._next_number = 0
        self.count = self.restarts = 0
        self.last_rejected: Case | None = None

    @property
    def history(self) -> list[Case]:
        """The cases since the target was last fresh, as they were sent, and each with its number.

        Those that shared a connection make one case.
        """
        return _as_sent(self._history)

    def take(self, first_number: int, results: Sequence[Result]) -> None:
        history, self._next_number = self._history, first_number + len(results)
        is_backing_off = not self._backoff.is_idle
        for number, (case, observation, failure) in enumerate(results, first_number):
            if not observation:
                continue
            if observation.outcome is not _REFUSED or not history:  # a refused case never reached the target
                history.append(_played(number, case, observation))
            if failure:
                self._backoff.failed(case, failure.kind.is_costly)
                self.handle(failure)
            elif is_backing_off:
                self._backoff.passed(case)
                if observation.outcome is _REJECTED:
                    self.last_rejected = case

    def take_unnumbered(self, result: Result) -> None:
        """For a check that is no case of the run. It may still be part of a failure's cause."""
        self._history.append(_played(-1, result.case, result.observation))
        if result.failure:
            self.handle(result.failure)

    def handle(self, failure: Failure, suspects: Sequence[Case] | None = None) -> None:
        """By default, the suspects are the cases since the target was last fresh."""
        self.count += 1
        if not self._triage.recognises(failure, suspects[-1] if suspects else self._last_case()):
            self._before_triage()
            suspects = suspects or self._suspects()
            with self._budget.spending():
                self._triage.examine(failure, [*self._stand_ins(suspects), *suspects], self._clock.seconds)
            self.restart()
        elif failure.kind.needs_restart or failure.lag:
            self.restart()

    def suspects_with_batch(self, batch: Sequence[Result]) -> list[Case]:
        """The batch's cases one after the other, and then all at once."""
        numbered = _as_sent(
            _played(number, case, seen) for number, (case, seen, _) in enumerate(batch, self._next_number)
        )
        return [*self.history, *numbered, merged(numbered)][-self._executor.history_size :]

    def check_target(self) -> None:
        """For when no next case would show that the last one did harm."""
        if not self._history:
            return
        executor, case = self._executor, self._last_case()
        if executor.plays_on_demand:
            failure = self._oracles.judge(case, executor.observe(_LAST_WAIT))
            failure = failure or self._oracles.judge(case, executor.probe())
        else:  # a client cannot be asked, so there is only its log
            failure = self._oracles.judge(case, executor.observe(0))
        if failure:
            self.handle(failure)

    def restart(self) -> None:
        self._history.clear()
        self.restarts += 1
        self._executor.recover()

    def _suspects(self) -> list[Case]:
        """A last case that was played in part comes once more, whole. If it fails alone, it is the simpler cause."""
        number, case, sent, _ = self._history[-1]
        return self.history if sent is None else [*self.history, case._replace(number=number)]

    def _stand_ins(self, suspects: Sequence[Case]) -> list[Case]:
        """A clean case for each further connection that the target has seen, such as those of calibration and probes.

        A failure that builds up needs them too.
        """
        others = self._executor.connections - sum(len(case.connections) for case in suspects)
        clean = clean_case(0, self._executor.profile.recording.clean[0])
        return [clean] * min(others, _MOST_STAND_INS)

    def _last_case(self) -> Case:
        _, case, _, _ = self._history[-1]
        return case


def _played(number: int, case: Case, observation: Observation | None) -> _Played:
    if observation and (shortcut := observation.shortcut):
        return number, case, shortcut.sent, bool(shortcut.earlier)
    return number, case, None, False


def _as_sent(played: Iterable[_Played]) -> list[Case]:
    """A connection whose start is no longer known is left out."""
    cases: list[Case] = []
    for number, case, sent, is_continued in played:
        if sent is None:
            cases.append(case._replace(number=number))
        elif not is_continued:
            cases.append(case._replace(connections=(sent,), number=number, focus=None))
        elif cases:
            earlier = cases.pop()
            cases.append(
                case._replace(connections=(earlier.moves + sent,), number=number, focus=None, seed=earlier.seed)
            )
    return cases
