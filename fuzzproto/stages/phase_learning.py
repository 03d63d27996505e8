"""Plays the experiments from which the phases of each session are learned."""

from fuzzproto.calibrate.phases import PhaseLearner
from fuzzproto.execute.observation import Steps
from fuzzproto.execute.profile import Profile
from fuzzproto.replay.phases import Phases
from fuzzproto.stages.base import SequentialStage


class PhaseStage(SequentialStage):
    """It comes before the other stages, whose cases are played whole until it is done."""

    feeds_corpus = False

    def __init__(self, profile: Profile) -> None:
        self.phases: dict[int, Phases] = {}  # by session
        self._profile, recording = profile, profile.recording
        has_choices = (not recording.datagrams or len(moves) > 1 for moves in recording.clean)
        self._waiting = [session for session, is_worth_it in enumerate(has_choices) if is_worth_it]

    def next_work(self) -> Steps[None] | None:
        return self._learn(self._waiting.pop(0)) if self._waiting else None

    def _learn(self, session: int) -> Steps[None]:
        if phases := (yield from PhaseLearner(self._profile, session).learn()):
            self.phases[session] = phases
