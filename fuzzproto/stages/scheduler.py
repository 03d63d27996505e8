"""Shares the cases of a run among the stages, by what each has found lately, and tells them what their cases did."""

from collections.abc import Sequence
from itertools import zip_longest

from fuzzproto.execute.observation import Observation
from fuzzproto.session.case import Case
from fuzzproto.stages.admission import CorpusAdmission
from fuzzproto.stages.base import SequentialStage, Stage
from fuzzproto.stages.corpus import Provenance
from fuzzproto.stages.mutator_stats import MutatorStats
from fuzzproto.stages.running_median import running_median

_SMALLEST_TURN = 8  # cases
_MOST_CREDIT = 64  # a stage that had nothing for long does not catch up
_COSTLY = 8  # times the usual case
_COUNTED_TURNS = 16  # one in so many is played singly, since a batch hides how often each case took an edge


class Scheduler:
    """Stages take turns, so that the cases of a batch are of one sort. `follow_ups` go before all others."""

    def __init__(
        self,
        stages: Sequence[Stage],
        follow_ups: Sequence[SequentialStage] = (),
        admission: CorpusAdmission | None = None,
        counts_edges: bool = False,
    ) -> None:
        self._follow_ups = [*follow_ups, admission] if admission else list(follow_ups)
        self._admission, self._counts_edges = admission, counts_edges
        self._used = dict.fromkeys(stages, 0.0)  # cases, divided by the share
        self._stats = MutatorStats()
        self._follow_up: list[Case] = []
        self._turn: list[Case] = []  # what is left of the current stage's turn
        self._stage = stages[0]
        self._turns, self._turn_size = 0, _SMALLEST_TURN
        self._stage_of: dict[int, Stage] = {}  # by the id of a case that is out; hashing the case would be slow
        self._usual_seconds = 0.0
        self.entries_added = 0
        self.may_shorten = False  # whether the cases that were taken last may be played in part

    @property
    def is_exhausted(self) -> bool:
        """Whether no stage has a case for now."""
        return not (self._turn or self._draw_follow_up() or self._draw_turn())

    def take(self, most: int, at_once: bool = True) -> list[Case]:
        """They may be played in any order, and if `at_once` at the same time. Each has to come back to `observe`."""
        self.may_shorten = False
        if self._draw_follow_up():
            return [self._follow_up.pop()]
        self._turn_size = max(_SMALLEST_TURN, most)
        if not (self._turn or self._draw_turn()):
            return []
        self.may_shorten = not (self._stage.plays_singly or self._stage.needs_whole_cases)
        is_counted = at_once and self._counts_edges and self._turns % _COUNTED_TURNS == 0
        size = 1 if is_counted or self._stage.plays_singly else most
        cases, self._turn = self._turn[:size], self._turn[size:]
        return cases

    def observe(self, cases: Sequence[Case], observations: Sequence[Observation]) -> None:
        """For cases of one stage. The last have no observations if the target did not survive them."""
        stage = self._stage
        for case in cases:
            stage = self._stage_of.pop(id(case), stage)
        if self._admission and observations and stage.feeds_corpus:
            is_candidate = stage not in self._follow_ups
            if observations[0].is_batched:
                self._admission.survey(cases, observations, stage, is_candidate)
            else:
                for case, seen in zip(cases, observations, strict=False):
                    self._admission.survey((case,), (seen,), stage, is_candidate)
        if observations:
            self._charge(stage, observations[0].seconds, len(cases))
        for case, observation in zip_longest(cases, observations):
            stage.observe(case, observation)
        self._announce_entries()

    def finish(self) -> None:
        """A case that is being trimmed is kept as it is by now."""
        for stage in self._follow_ups:
            stage.finish()
        self._announce_entries()

    def _charge(self, stage: Stage, seconds: float, cases: int) -> None:
        """Where a connection takes long, a probe counts for as many cases as could be played on an open one."""
        if stage.feeds_corpus:
            if stage in self._used:
                self._usual_seconds = running_median(self._usual_seconds or seconds, seconds)
        elif stage in self._used and 0 < _COSTLY * self._usual_seconds < seconds:
            self._used[stage] += cases * min(_MOST_CREDIT, seconds / self._usual_seconds) / stage.share

    def _draw_follow_up(self) -> bool:
        for stage in () if self._follow_up else self._follow_ups:
            if cases := stage.next_cases(1):
                self._follow_up, self._stage_of[id(cases[0])] = cases, stage
                break
        self._announce_entries()
        return bool(self._follow_up)

    def _draw_turn(self) -> bool:
        used = self._used
        for stage in sorted(used, key=used.__getitem__):
            if cases := stage.next_cases(self._turn_size):
                factor = max(self._stats.factor(stage), 1 if stage.keeps_share else 0.5)
                for other in used:
                    used[other] = max(used[other], used[stage] - _MOST_CREDIT / other.share)
                used[stage] += len(cases) / stage.share / factor
                self._stats.tried(stage, len(cases))
                self._stage_of.update(dict.fromkeys(map(id, cases), stage))
                self._turn, self._stage, self._turns = cases, stage, self._turns + 1
                return True
        return False

    def _announce_entries(self) -> None:
        for entry, maker in self._admission.take_admitted() if self._admission else ():
            self.entries_added += 1
            if entry.provenance is Provenance.MUTATED:
                self._stats.gained(maker, 1 if entry.is_major else 0.25)
            for stage in (*self._follow_ups, *self._used):
                stage.on_new_entry(entry)
