"""An experiment is a generator. It yields trials, and is told what the target made of each."""

from collections.abc import Generator
from enum import Enum, auto
from typing import NamedTuple, TypeAlias, TypeVar

from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit
from fuzzproto.session.model import Leg

EXPERIMENT = "experiment"  # stands where the name of a heuristic would


class LegTrial(NamedTuple):
    """The clean session up to a move, whose leg is read in this way and has these edits."""

    move: Move
    leg: Leg
    edits: tuple[Edit, ...]

    def case(self, recording: Recording) -> Case:
        """It ends with the first reply after the leg."""
        session, leg = self.move.leg_id
        last = min(answered for answered in recording.replies[session] if answered >= leg)
        played = (move for move in recording.clean[session] if move.leg <= last)
        moves = tuple(move._replace(edits=self.edits) if move.leg == leg else move for move in played)
        return Case((moves,), session, leg, EXPERIMENT, family=EXPERIMENT)


class TrialResult(Enum):
    ACCEPTED = auto()
    REFUSED = auto()
    FAILED = auto()  # the target did not survive it


_Result = TypeVar("_Result")
Experiment: TypeAlias = Generator[LegTrial, TrialResult, _Result]
