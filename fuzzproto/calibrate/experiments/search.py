"""The search for the right reading of every leg: a little for each, and then more for those still refused."""

from collections.abc import Iterator

from fuzzproto.calibrate.experiments.confirm import confirm_echoes_and_counts
from fuzzproto.calibrate.experiments.leg_state import LegState
from fuzzproto.calibrate.experiments.trial import Experiment
from fuzzproto.calibrate.experiments.values import check_values, find_checksum_live
from fuzzproto.execute.profile import Profile
from fuzzproto.infer.rivals.lengths import LengthKnowledge
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Move

_FIRST_TRIALS = 5  # for one value
_LATER_TRIALS = (30, 150)
_MOST_MESSAGES = 100  # that the knowledge is taken from


class RelationSearch:
    """It can be put aside after any trial, and taken up again later in the run."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._knowledge = profile, LengthKnowledge()
        self._messages = [flat for legs in profile.recording.flat_legs for flat in legs][:_MOST_MESSAGES]
        for flat in self._messages:
            self._knowledge.add_message(flat)
        self.legs: list[LegState] = []  # those that it has begun with
        self.current: LegState  # the one that the last trial belongs to
        self.trials = self._run()

    def recording(self) -> Recording:
        """With the best reading so far of every leg that we send."""
        recording, searches = self._profile.recording, {each.move: each for each in self.legs}
        for move in (move for moves in recording.clean for move in moves):
            search = searches.get(move)
            leg = search.reading.leg if search else recording.sessions[move.session].legs[move.leg]
            if self._knowledge.corrections:
                leg = self._knowledge.corrected(leg, search.tested_large if search else ())
            recording = recording.with_leg(move.session, move.leg, leg)
        return recording

    def _run(self) -> Experiment[None]:
        sessions = self._profile.recording.sessions
        for move in self._testable_moves():
            self.current = LegState(move, sessions[move.session].legs[move.leg], self._knowledge)
            self.legs.append(self.current)
            yield from check_values(self.current, _FIRST_TRIALS)
            yield from confirm_echoes_and_counts(self.current)
        for most_trials in _LATER_TRIALS:
            for state in self.legs:
                self.current = state
                if most_trials == _LATER_TRIALS[0]:
                    yield from find_checksum_live(state, [flat.recorded for flat in self._messages])
                yield from check_values(state, most_trials)

    def _testable_moves(self) -> Iterator[Move]:
        recording, reach = self._profile.recording, self._profile.reach
        for moves, replies in zip(recording.clean, recording.replies, strict=True):
            answered = (move for move in moves if move.leg <= max(replies, default=-1))
            yield from (move for move in answered if move.leg_id not in reach.unreachable | reach.refused)
