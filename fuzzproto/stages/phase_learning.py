"""Plays the experiments from which the phases of each session are learned."""

from collections.abc import Callable

from fuzzproto.calibrate.phases import PhaseLearner
from fuzzproto.execute.observation import Steps
from fuzzproto.execute.profile import Profile
from fuzzproto.replay.phases import Phases
from fuzzproto.stages.base import SequentialStage

_SHARE, _BRIEF = 0.1, 0.05  # of the time, unless a session takes fewer seconds than that


class PhaseStage(SequentialStage):
    """It comes before the other stages. A session's cases are played whole until it has had its turn."""

    feeds_corpus = False

    def __init__(self, profile: Profile, now: Callable[[], float]) -> None:
        self._now, self._next_turn = now, 0.0
        self.phases: dict[int, Phases] = {}  # by session
        self._profile, recording = profile, profile.recording
        has_choices = (not recording.datagrams or len(moves) > 1 for moves in recording.clean)
        self._waiting = [session for session, is_worth_it in enumerate(has_choices) if is_worth_it]

    def next_work(self) -> Steps[None] | None:
        return self._learn(self._waiting.pop(0)) if self._waiting and self._now() >= self._next_turn else None

    def _learn(self, session: int) -> Steps[None]:
        started = self._now()
        if phases := (yield from PhaseLearner(self._profile, session).learn()):
            self.phases[session] = phases
        if (seconds := self._now() - started) > _BRIEF:
            self._next_turn = started + seconds / _SHARE
