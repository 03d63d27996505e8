"""The best reading of one leg so far, and what the target has shown about it.

A value is named by a `point`, which is an offset within it. Token ids change with a revision, and offsets do not.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.calibrate.experiments.probes import WORD, grown
from fuzzproto.calibrate.experiments.trial import Experiment, LegTrial, TrialResult
from fuzzproto.infer.rivals.lengths import LengthKnowledge
from fuzzproto.infer.rivals.revision import revised
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.session.case import Move
from fuzzproto.session.edits import Edit
from fuzzproto.session.model import Leg
from fuzzproto.session.render import FlatMessage


class LegReading(NamedTuple):
    leg: Leg
    flat: FlatMessage

    @staticmethod
    def of(leg: Leg) -> "LegReading":
        return LegReading(leg, FlatMessage(leg))

    def with_fields(self, fields: Sequence[FieldRange], point: int) -> "LegReading | None":
        """None if they do not fit, or the point would no longer be in the same plain value."""
        leg = revised(self.leg, fields)
        rival = LegReading.of(leg) if leg else None
        if not rival or rival.flat.expanded[: point + 1] != self.flat.expanded[: point + 1]:
            return None
        return None if rival.flat.token_at(point).rule or not rival.flat.suits_plugins_of(self.flat) else rival


class LegState:
    def __init__(self, move: Move, leg: Leg, knowledge: LengthKnowledge) -> None:
        self.move, self.reading, self.knowledge = move, LegReading.of(leg), knowledge
        self.revisions = 0
        self.has_free_value = False  # the target has let some value change
        self.confirmed: set[Bounds] = set()  # the derived tokens that the target was seen to check
        self.tested_large: set[Bounds] = set()  # the lengths whose format has held for a large value
        self.tried: set[tuple[object, ...]] = set()  # rivals
        self._forget_offsets()

    def _forget_offsets(self) -> None:
        self.visited: set[int] = set()
        self.refused: list[int] = []  # values that may change, but that no reading has let grow
        self.limited: list[int] = []  # values that may grow, but not by much
        self.observed: dict[int, list[Bounds]] = {}  # the lengths with which each value has grown
        self.free: dict[Bounds, bool] = {}  # whether the target takes any number there

    @property
    def flat(self) -> FlatMessage:
        return self.reading.flat

    def adopt(self, rival: LegReading, starts_over: bool = False) -> None:
        """It also starts over if the layers have changed, since offsets then mean something else."""
        if starts_over or rival.flat.expanded != self.flat.expanded:
            self._forget_offsets()
            self.confirmed = {bounds for bounds in self.confirmed if bounds[1] <= len(rival.flat.recorded)}
        self.reading = rival
        self.revisions += 1

    def play(self, reading: LegReading, *edits: Edit) -> Experiment[TrialResult]:
        if reading is not self.reading and not reading.flat.suits_plugins_of(self.flat):
            return TrialResult.REFUSED
        return (yield LegTrial(self.move, reading.leg, edits))

    def accepts(self, reading: LegReading, *edits: Edit) -> Experiment[bool]:
        return (yield from self.play(reading, *edits)) is TrialResult.ACCEPTED

    def grow(self, reading: LegReading, point: int, size: int) -> Experiment[TrialResult]:
        return self.play(reading, grown(reading.flat, point, size))

    def grows(self, reading: LegReading, point: int, *sizes: int) -> Experiment[bool]:
        """Whether the target accepts the value grown by each of these sizes."""
        for size in sizes:
            if (yield from self.grow(reading, point, size)) is not TrialResult.ACCEPTED:
                return False
        return True

    def grows_by_words(self, reading: LegReading, point: int) -> Experiment[bool]:
        """Twice, since inserted letters may happen to be read as a further value."""
        is_accepted = yield from self.grows(reading, point, WORD)
        return is_accepted and (yield from self.grow(reading, point, 2 * WORD)) is not TrialResult.REFUSED
