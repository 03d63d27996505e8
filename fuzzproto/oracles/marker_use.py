"""What the oracles have in common that watch a marker in the sandbox."""

from collections.abc import Sequence
from typing import ClassVar

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure
from fuzzproto.process.sandbox.markers import Marker
from fuzzproto.session.case import Case
from fuzzproto.session.model import Side

_USELESS = "its marker cannot be watched here, or the target opens it in the clean session too"


class MarkerOracle(Oracle):
    marker: ClassVar[Marker]
    failure: ClassVar[Failure]
    needs_probes = batches_probes = True

    @staticmethod
    def missing(settings: Settings) -> str:
        return "" if settings.sandbox else "--sandbox"

    @staticmethod
    def applies(settings: Settings, profile: Profile) -> bool:
        return profile.recording.side is Side.CLIENT

    @property
    def is_ready(self) -> bool:
        return self.marker not in self.profile.useless_markers

    def warnings(self) -> Sequence[str]:
        return () if self.is_ready else [f"the check '{self.name}' is off, since {_USELESS}"]

    def why_blind(self, case: Case) -> str:
        return "" if self.is_ready else _USELESS

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        return self.failure if self.marker in observation.target.markers and self.is_ready else None
