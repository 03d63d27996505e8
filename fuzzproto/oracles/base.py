"""What every oracle implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Observation, Steps
from fuzzproto.execute.profile import Profile
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.oracles.failure import Failure
from fuzzproto.session.case import Case


class Oracle(ABC):
    """It never touches the target, but may ask for cases. Triage confirms, reduces and groups whatever it reports."""

    name: ClassVar[str]  # it is stored with each finding, so it must never change
    needs_probes: ClassVar[bool] = False  # it sees nothing in a run that plays only its plan
    batches_probes: ClassVar[bool] = False  # they may be played at the same time

    def __init__(self, settings: Settings, profile: Profile) -> None:
        self.settings, self.profile = settings, profile

    @staticmethod
    def missing(settings: Settings) -> str:
        """What the user has to give for it to work. Unless that is nothing, it is left out."""
        return ""

    @staticmethod
    def check(settings: Settings) -> None:
        """Raises JobError for a setting of its own that cannot work. It is called before anything starts."""

    @staticmethod
    def applies(settings: Settings, profile: Profile) -> bool:
        return True

    @property
    def is_ready(self) -> bool:
        """False while it has not learned what it needs."""
        return True

    def learn(self, index: MutationIndex) -> Steps[None]:
        """Yields the cases from which it learns what is normal. `repro` plays them too."""
        yield from ()

    def probes(self, index: MutationIndex) -> Iterable[Sequence[Case]]:
        """The cases that try for its failure on purpose, once it has learned. Those of one list are played in a row."""
        return ()

    def why_blind(self, case: Case) -> str:
        """Why it could not see its failure in this case, on the target as it is now. Empty if it could."""
        return ""

    def warnings(self) -> Sequence[str]:
        """For the user, before the first case."""
        return ()

    @abstractmethod
    def judge(self, case: Case, observation: Observation) -> Failure | None:
        """Is called for every case, so it should be quick to find that nothing is wrong."""
