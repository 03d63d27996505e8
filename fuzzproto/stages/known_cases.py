"""Cases that this worker has not made: the recording, and what was kept earlier or elsewhere.

They are played like any other, since the target may be another build by now.
"""

from collections.abc import Iterable, Sequence

from fuzzproto.execute.observation import Observation
from fuzzproto.mutate.plan import Plan
from fuzzproto.session.case import Case, clean_case
from fuzzproto.stages.base import QueueStage
from fuzzproto.stages.corpus import Provenance

KNOWN_SHARE = 16.0
_LABELS = {Provenance.THIS_RUN: "corpus", Provenance.OTHER_RUN: "inherited"}


def recorded_cases(plan: Plan) -> list[Case]:
    return [
        clean_case(moves[0].session, moves, "unchanged")._replace(seed=plan.seed) for moves in plan.seeds.connections
    ]


class SeedStage(QueueStage):
    share = KNOWN_SHARE
    keeps_share = plays_singly = is_pinpoint = True
    provenance = Provenance.RECORDED

    def __init__(self, cases: Sequence[Case]) -> None:
        super().__init__(cases=cases)
        self.unplayed = len(cases)

    def observe(self, case: Case, observation: Observation | None) -> None:
        self.unplayed -= 1


class ImportStage(QueueStage):
    """It waits for the seeds, so that those claim all that the recording reaches."""

    share = KNOWN_SHARE
    keeps_share = plays_singly = True

    def __init__(self, provenance: Provenance, seeds: SeedStage) -> None:
        super().__init__()
        self.provenance, self._seeds = provenance, seeds

    def take(self, cases: Iterable[Case]) -> None:
        label = _LABELS[self.provenance]
        self.add([case._replace(heuristic=label, planned=None, focus=None, is_required=False) for case in cases])

    def next_cases(self, most: int) -> list[Case]:
        return [] if self._seeds.unplayed else super().next_cases(most)
