"""The solver's cases. The solver itself runs in another process."""

from fuzzproto.config.values import FeedbackKind
from fuzzproto.execute.observation import Observation
from fuzzproto.session.case import Case
from fuzzproto.stages.admission import CorpusAdmission
from fuzzproto.stages.base import QueueStage
from fuzzproto.stages.corpus import CorpusEntry, Provenance
from fuzzproto.stages.known_cases import KNOWN_SHARE


class SolutionStage(QueueStage):
    share = KNOWN_SHARE
    keeps_share = plays_singly = True

    def __init__(self, feedback: FeedbackKind, admission: CorpusAdmission | None) -> None:
        super().__init__()
        # Replies may not show that a solution has come further, so then the solver's word is enough to keep it.
        self._admission = admission if feedback is FeedbackKind.REPLIES else None
        self._vouched: set[Case] = set()
        self._for_solver: list[Case] = []

    def take(self, solution: Case, is_confirmed: bool) -> None:
        """`is_confirmed` says that it has reached new code in the solver's own copy of the target."""
        self.add([solution])
        if is_confirmed and self._admission:
            self._vouched.add(solution)

    def take_new_entries(self) -> list[Case]:
        """What the corpus has kept since the last call, for the solver to follow."""
        cases, self._for_solver = self._for_solver, []
        return cases

    def observe(self, case: Case, observation: Observation | None) -> None:
        if self._admission and observation and case in self._vouched:
            self._vouched.remove(case)
            self._admission.admit_on_trust(case, self, observation.seconds)

    def on_new_entry(self, entry: CorpusEntry) -> None:
        if entry.provenance in (Provenance.MUTATED, Provenance.OTHER_RUN):
            self._for_solver.append(entry.case)
