"""What every oracle implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.oracles.failure import Failure
from fuzzproto.session.case import Case


class Oracle(ABC):
    """It only reads. Triage confirms, reduces and groups whatever it reports."""

    name: ClassVar[str]  # it is stored with each finding, so it must never change

    def __init__(self, settings: Settings, profile: Profile) -> None:
        self.settings, self.profile = settings, profile

    @staticmethod
    def missing(settings: Settings) -> str:
        """What the user has to give for it to work. Unless that is nothing, it is left out."""
        return ""

    @staticmethod
    def check(settings: Settings) -> None:
        """Raises JobError for a setting of its own that cannot work. It is called before anything starts."""

    def warnings(self) -> Sequence[str]:
        """For the user, before the first case."""
        return ()

    @abstractmethod
    def judge(self, case: Case, observation: Observation) -> Failure | None:
        """Is called for every case, so it should be quick to find that nothing is wrong."""
