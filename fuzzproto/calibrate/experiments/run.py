"""Plays the experiments before the first case, for as long as they teach something."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from fuzzproto.calibrate.dry_run import cautious_timing, dry_run
from fuzzproto.calibrate.experiments.lessons import lessons_of_all
from fuzzproto.calibrate.experiments.search import RelationSearch
from fuzzproto.calibrate.experiments.trial import EXPERIMENT, LegTrial, TrialResult
from fuzzproto.calibrate.result import Calibration, UnfinishedSearch
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.servers.context import PlayOptions, ServerContext
from fuzzproto.execute.servers.executor import ServerExecutor
from fuzzproto.infer.revise import with_tokens
from fuzzproto.infer.rivals.translate import translated
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.oracles.registry import Oracles
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case
from fuzzproto.session.edits import Edit
from fuzzproto.session.edits import replace as fixed_at
from fuzzproto.session.model import Kind, Token, underived

# Without a lesson, the experiments end after so many trials or seconds. A slow target gets more time for its first.
_PATIENT_TRIALS, _PATIENCE = 300, 0.8
_FIRST_TRIALS, _FIRST_PATIENCE = 100, 3.0
_MOST_SECONDS = 8.0
_MOST_FAILURES = 8
_COUNTERS_TRIED = 4


class _BudgetSpent(Exception):
    pass


def validate_inference(
    context: ServerContext, calibration: Calibration, out_of_time: Callable[[], bool]
) -> Calibration:
    """Returns the calibration with revised sessions, and with the search if that is not over."""
    bench = _Experimenter(context, calibration.profile, out_of_time)
    changes = list(calibration.changes)
    with suppress(_BudgetSpent):
        for session in range(len(bench.profile.recording.sessions)):
            changes += bench.check_counters(session)
    search = RelationSearch(bench.profile)
    waiting = bench.pursue(search)
    recording = search.recording()
    if search.legs:
        bench.await_target(search.current.move.session)
    changes += lessons_of_all(bench.profile.recording, recording)
    return Calibration(
        replace(bench.profile, recording=recording),
        changes,
        sum(len(each.confirmed) for each in search.legs),
        [(_for_recording(case, played, recording), failure) for case, played, failure in bench.failures],
        UnfinishedSearch(search, waiting) if waiting else None,
    )


def _for_recording(case: Case, played: Recording, recording: Recording) -> Case:
    """The case was played with another reading of its leg, perhaps."""
    old, new = (each.flat_legs[case.session][case.leg] for each in (played, recording))
    moves = []
    for move in case.moves:
        is_same = all(edit.token in new.tokens for edit in move.edits) and (
            not move.edits or old.render(move.edits) == new.render(move.edits)
        )
        moves.append(move if is_same else move._replace(edits=translated(move.edits, old, new)))
    return case.with_moves(tuple(moves))


class _Experimenter:
    def __init__(self, context: ServerContext, profile: Profile, out_of_time: Callable[[], bool]) -> None:
        self._context, self._out_of_time = context, out_of_time
        self.profile = profile
        self.failures: list[tuple[Case, Recording, Failure]] = []
        self._executor = ServerExecutor(context, profile, out_of_time)
        self._oracles = Oracles(context.settings, profile)
        self._started = self._last_lesson = time.monotonic()
        self._trials = 0  # since the last lesson
        self._is_too_slow = False

    def pursue(self, search: RelationSearch) -> LegTrial | None:
        """Returns the trial for which there was no time."""
        trial = next(search.trials, None)
        with suppress(_BudgetSpent):
            while trial:
                recording = self.profile.recording
                result = self._play(trial.case(recording), recording.with_leg(*trial.move.leg_id, trial.leg))
                current, reading = search.current, search.current.reading
                try:
                    trial = search.trials.send(result)
                except StopIteration:
                    return None
                if current.reading is not reading:
                    self._last_lesson, self._trials = time.monotonic(), 0
        return None if self._is_too_slow else trial

    def await_target(self, session: int) -> None:
        """A trial stops midway, so the target may still be waiting for the rest when the first case comes."""
        if not self._is_too_slow and self.profile.recording.uses_channels:
            options = PlayOptions(cautious_timing(self._context.settings.timeout))
            dry_run(self._context, self.profile.recording, session, options)

    def check_counters(self, session: int) -> list[str]:
        """A type that happens to rise looks the same. It shows when a repeated leg is accepted only unchanged."""
        recording = self.profile.recording
        moves, flat_legs = recording.clean[session], recording.flat_legs[session]
        numbered = [move for move in moves if flat_legs[move.leg].counters]
        for move in [move for move in numbered if move.leg in recording.replies[session]][:_COUNTERS_TRIED]:
            flat, so_far = flat_legs[move.leg], moves[: moves.index(move) + 1]
            counters = [flat.leaves[at] for at, _ in flat.counters if not flat.leaves[at].frozen]
            unchanged = move._replace(edits=tuple(Edit(counter.id, fixed_at(counter.data)) for counter in counters))
            repeated, as_it_was = (
                Case(((*so_far, last),), session, move.leg, EXPERIMENT) for last in (move, unchanged)
            )
            if not counters or self._play(repeated, recording) is not TrialResult.REFUSED:
                break
            if self._play(as_it_was, recording) is not TrialResult.REFUSED:
                for other in numbered:
                    leg = with_tokens(recording.sessions[session].legs[other.leg], _uncounted)
                    recording = recording.with_leg(session, other.leg, leg)
                self.profile = replace(self.profile, recording=recording)
                name = recording.name(session, move.leg)
                return [f"{name}: token {counters[0].id} rises from leg to leg, but is not a counter"]
        return []

    def _play(self, case: Case, recording: Recording) -> TrialResult:
        now = time.monotonic()
        patience = _PATIENCE if self._trials >= _FIRST_TRIALS else _FIRST_PATIENCE
        is_late = now > min(self._last_lesson + patience, self._started + _MOST_SECONDS)
        if is_late or self._trials >= _PATIENT_TRIALS or self._is_too_slow or len(self.failures) >= _MOST_FAILURES:
            raise _BudgetSpent
        self._trials += 1
        if recording is not self._executor.profile.recording:
            self._executor = ServerExecutor(
                self._context, replace(self.profile, recording=recording), self._out_of_time
            )
        observation = self._executor.run(case)
        if not (failure := self._oracles.judge(case, observation)):
            return TrialResult.ACCEPTED if observation.outcome is Outcome.SUCCEEDED else TrialResult.REFUSED
        self.failures.append((case, recording, failure))
        self._is_too_slow = failure.kind is FailureKind.HANG or not self._executor.sees_process
        if not self._is_too_slow:
            self._executor.recover()
        return TrialResult.FAILED


def _uncounted(token: Token) -> Token:
    return underived(token) if token.kind is Kind.COUNTER and not token.frozen else token
