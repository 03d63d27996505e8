"""The search for the right reading of every leg: a little for each, and then more for those still refused."""

from collections.abc import Iterator

from fuzzproto.calibrate.experiments.leg_search import LegSearch
from fuzzproto.calibrate.experiments.trial import Experiment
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
        self.legs: list[LegSearch] = []  # those that it has begun with
        self.current: LegSearch  # the one that the last trial belongs to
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
        recording, settled = self._profile.recording, dict[tuple[object, ...], bool]()
        for move in self._testable_moves():
            leg = recording.sessions[move.session].legs[move.leg]
            self.current = LegSearch(move, leg, self._knowledge, settled)
            self.legs.append(self.current)
            yield from self.current.check(_FIRST_TRIALS)
            yield from self.current.check_echoes_and_counts()
        for most_trials in _LATER_TRIALS:
            for search in self.legs:
                self.current = search
                if most_trials == _LATER_TRIALS[0]:
                    yield from search.look_for_checksum([flat.recorded for flat in self._messages])
                yield from search.check(most_trials)

    def _testable_moves(self) -> Iterator[Move]:
        recording, reach = self._profile.recording, self._profile.reach
        for moves, replies in zip(recording.clean, recording.replies, strict=True):
            answered = (move for move in moves if move.leg <= max(replies, default=-1))
            yield from (move for move in answered if move.leg_id not in reach.unreachable | reach.refused)
