"""Plays suspects again on a fresh target, and says whether it fails."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fuzzproto.execute.executor import Executor, RunOptions
from fuzzproto.execute.observation import Observation, TargetState
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.oracles.registry import Oracles
from fuzzproto.process.target import Stack
from fuzzproto.replay.transcript import Transcript, concatenated
from fuzzproto.session.case import Case
from fuzzproto.triage.growth import GrowthMeter

SHORT_WAIT, LONG_WAIT = 0.05, 1.0  # for a failure that comes some time after its cause


class Reproducer(NamedTuple):
    """These cases made a fresh target fail. `wait` is set if that showed only after the last."""

    failure: Failure
    cases: tuple[Case, ...]
    wait: float = 0.0
    transcript: Transcript = ()
    stack: Stack = ()


class ReplayOptions(NamedTuple):
    kind: FailureKind  # what to look for; a crash or hang also ends the replay
    wait: float = 0.0
    probe: bool = True  # ask afterwards whether the target still answers
    short_timeout: bool = False  # do not wait a hang out, nor repeat a leak for long
    debug: bool = False  # get the stack from gdb
    fresh: bool = True  # otherwise the target is restarted only if it has to be


class Replayer:
    def __init__(self, executor: Executor, oracles: Oracles, out_of_time: Callable[[], bool]) -> None:
        self.executor, self._oracles, self.out_of_time = executor, oracles, out_of_time
        self.flat_legs = executor.profile.recording.flat_legs
        self._is_unfit = False

    def reproduce(self, cases: Sequence[Case], how: ReplayOptions) -> Reproducer | None:
        """The reproducer ends with the case at which the target failed."""
        if how.fresh or self._is_unfit:
            self.executor.recover(hold=how.debug)
        self._is_unfit = False
        if how.kind is FailureKind.LEAK:
            return self._leak(cases, thorough=not how.short_timeout)
        transcripts = []
        for observation, played, wait, was_probe in self._observations(cases, how):
            transcripts.append(observation.transcript)
            failure = self._oracles.judge(cases[played - 1], observation)
            self._is_unfit = self._is_unfit or bool(failure and failure.kind.needs_restart)
            if not failure or not _is_looked_for(failure, how.kind):
                continue
            needed = tuple(cases[:played])
            # If we saw the target alive before the probe, the probe's own connection is part of the cause.
            if was_probe and failure.kind is FailureKind.CRASH and self.executor.sees_process:
                needed += (self.executor.profile.probe,)
            stack = failure.stack or (self.executor.stack() if how.debug and failure.kind.is_fatal else ())
            return Reproducer(failure, needed, wait, concatenated(transcripts), stack)
        return None

    def passes_control(self, reproducer: Reproducer) -> bool:
        """Whether the failure goes away without the last case's edits. Data that the earlier cases stored does not."""
        *earlier, last = reproducer.cases
        self.executor.recover()
        for case in earlier:
            if self.out_of_time():
                return False
            self.executor.run(case)
        control = last.with_moves(tuple(move._replace(edits=()) for move in last.moves))
        failure = self._oracles.judge(last, self.executor.run(control))  # as if the edits had been sent
        return failure is None or failure.what != reproducer.failure.what

    def _leak(self, cases: Sequence[Case], thorough: bool) -> Reproducer | None:
        """The reproducer holds one round of the cases."""
        growth = GrowthMeter(self.executor, self._survives, self.out_of_time).measure(cases, thorough)
        if not growth:
            return None
        observations = [self.executor.run(case, RunOptions(transcript=True)) for case in cases]
        failure = self._oracles.judge(cases[-1], observations[-1]._replace(target=TargetState(growth=growth)))
        if not failure or failure.kind is not FailureKind.LEAK:
            return None
        return Reproducer(failure, tuple(cases), transcript=concatenated([each.transcript for each in observations]))

    def _survives(self, case: Case) -> bool:
        failure = self._oracles.judge(case, self.executor.run(case))
        return not (failure and failure.kind.needs_restart)

    def _observations(
        self, cases: Sequence[Case], how: ReplayOptions
    ) -> Iterator[tuple[Observation, int, float, bool]]:
        """Each with the number of cases so far, the wait after those, and whether it comes from a probe."""
        options = RunOptions(transcript=True, short_timeout=how.short_timeout)
        for played, case in enumerate(cases, 1):
            yield self.executor.run(case, options), played, 0.0, False
            if self.out_of_time():
                return
        yield self.executor.observe(how.wait), len(cases), how.wait, False
        if how.probe:
            yield self.executor.probe(options), len(cases), 0.0, True


def _is_looked_for(failure: Failure, kind: FailureKind) -> bool:
    is_ended_hang = bool(failure.excess) and kind is FailureKind.HANG  # a hang that ends after all shows as a spike
    return failure.kind is kind or failure.kind.is_fatal or is_ended_hang
