"""Goes on with the experiments that calibration had no time for, and mutates the legs that they repair.

Stored cases refer to the run's sessions, which therefore stay as they are. A case of this stage carries its repairs as
further edits.
"""

from collections.abc import Callable, Iterator
from itertools import chain, zip_longest

from fuzzproto.calibrate.experiments.leg_state import LegState
from fuzzproto.calibrate.experiments.lessons import lessons
from fuzzproto.calibrate.experiments.trial import TrialResult
from fuzzproto.calibrate.result import UnfinishedSearch
from fuzzproto.execute.observation import Steps
from fuzzproto.infer.rivals.translate import translated
from fuzzproto.mutate.heuristics.base import TokenHeuristic
from fuzzproto.mutate.sites import sites_of
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case
from fuzzproto.session.edits import Edit
from fuzzproto.session.render import FlatMessage
from fuzzproto.stages.base import QueueStage, SequentialStage, StageContext

_MOST_TRIALS = 4000
_LARGEST_GROWTH = 20_000  # such a case spells out its bytes


class LateExperimentStage(SequentialStage):
    share = 0.05  # working out a trial takes far longer than playing it
    keeps_share = True

    def __init__(
        self, context: StageContext, unfinished: UnfinishedSearch, recording: Recording, note: Callable[[str], None]
    ) -> None:
        self.repaired = QueueStage()  # a stage of its own, since its cases may be played at the same time
        self._context, self._recording, self._note = context, recording, note
        self._work: Steps[None] | None = self._continue(unfinished)

    def next_work(self) -> Steps[None] | None:
        work, self._work = self._work, None
        return work

    def _continue(self, unfinished: UnfinishedSearch) -> Steps[None]:
        search, trial = unfinished
        for _ in range(_MOST_TRIALS):
            edits = translated(trial.edits, FlatMessage(trial.leg), self._flat(search.current))
            observation = yield trial._replace(edits=edits).case(self._recording)._replace(is_required=True)
            is_accepted = observation and observation.outcome is Outcome.SUCCEEDED
            result = TrialResult.ACCEPTED if is_accepted else TrialResult.REFUSED if observation else TrialResult.FAILED
            current, reading = search.current, search.current.reading
            try:
                trial = search.trials.send(result)
            except StopIteration:
                return
            finally:
                if current.reading is not reading:
                    self._use(current, reading.flat)

    def _use(self, search: LegState, before: FlatMessage) -> None:
        told = "; ".join(lessons(before, search.reading.flat))
        self._note(f"a later experiment on {self._recording.name(*search.move.leg_id)} shows that {told}")
        self.repaired.add(self._mutations(search, search.reading.flat), is_urgent=True)

    def _mutations(self, search: LegState, flat: FlatMessage) -> Iterator[Case]:
        """The library's changes of size, each on every token before the next."""
        seeds, stored = self._context.plan.seeds, self._flat(search)
        message_site = seeds.by_leg[search.move.leg_id]
        rows = (
            [(heuristic.name, site, change) for change in heuristic.variants(site.info)]
            for heuristic in self._context.plan.active
            if isinstance(heuristic, TokenHeuristic)
            for site in sites_of(flat, seeds.datagrams, seeds.largest)
        )
        for name, site, change in filter(None, chain.from_iterable(zip_longest(*rows))):
            if search.reading.flat is not flat:  # a better reading has been found since
                return
            if 0 != change.growth(len(site.info.data)) <= _LARGEST_GROWTH:
                move = search.move._replace(edits=translated([Edit(site.token, change)], flat, stored))
                yield message_site.case(name, message_site.with_moves(move))._replace(family=name)

    def _flat(self, search: LegState) -> FlatMessage:
        return self._recording.flat_legs[search.move.session][search.move.leg]
