"""Descriptors, threads, processes or memory have grown with each repeat of a case, and have not levelled off.

The task `LeakSearch` looks for such a case, and triage repeats it.
"""

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Growth, Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.process.footprint import Resource
from fuzzproto.replay.player import Exchange
from fuzzproto.replay.refusals import Answer, answer_to
from fuzzproto.session.case import Case
from fuzzproto.session.model import Side

# Storing a message costs at most so many times its size, and so many bytes besides.
_STORAGE_FACTOR, _STORAGE_OVERHEAD = 8, 1024
_LEAST_EXCESS = 10  # times the growth with the clean session


class LeakOracle(Oracle):
    name = "leak"

    @staticmethod
    def missing(settings: Settings) -> str:
        return "" if settings.command else "the target's command"

    @staticmethod
    def applies(settings: Settings, profile: Profile) -> bool:
        return profile.recording.side is Side.CLIENT and not profile.one_shot

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        growth = observation.target.growth
        if not growth or (growth.resource is Resource.MEMORY and self._is_explained(case, observation, growth)):
            return None
        amount = f"{growth.amount >> 10:,} KiB" if growth.resource is Resource.MEMORY else f"{growth.amount:,}"
        evidence = f"its {growth.resource} grew by {amount} in {growth.repeats:,} repeats, and none was given back"
        example = f"; one of them is {growth.example}" if growth.example else ""
        # Many cases reach the same leak, and nothing tells it from a second one. So a resource has one finding.
        return Failure(FailureKind.LEAK, f"leaks {growth.resource}", self_evident=True, evidence=evidence + example)

    def _is_explained(self, case: Case, observation: Observation, growth: Growth) -> bool:
        """Whether the target may have been asked to store that much, or grows with any conversation."""
        if growth.clean_amount > growth.amount / _LEAST_EXCESS:
            return True
        edited = {move.leg for move in case.moves if move.edits}
        answers = [exchange for exchange in observation.exchanges if exchange.leg in edited]
        if answers and all(map(self._is_refusal, answers)):
            return False
        flat_legs = self.profile.recording.flat_legs
        moves = (move for moves in case.connections for move in moves)
        sent = sum(len(flat_legs[move.session][move.leg].render(move.changes)) * move.times for move in moves)
        return growth.amount / growth.repeats < _STORAGE_FACTOR * sent + _STORAGE_OVERHEAD

    def _is_refusal(self, exchange: Exchange) -> bool:
        usual = self.profile.recording.replies[exchange.session][exchange.leg]
        return answer_to(usual, exchange, exchange.outcome) in (Answer.ERROR, Answer.DENIAL)
