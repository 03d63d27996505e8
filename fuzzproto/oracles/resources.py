"""One case has cost the target too much memory or processor time."""

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.session.case import Case


class ResourceOracle(Oracle):
    name = "resources"

    def __init__(self, settings: Settings, profile: Profile) -> None:
        super().__init__(settings, profile)
        self._limit = profile.usage_limit(settings)

    @staticmethod
    def missing(settings: Settings) -> str:
        return "" if settings.has_process else "the target's command or --agent"

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        used, limit = observation.target.usage, self._limit
        if used is None:
            return None
        if used.memory > limit.memory:
            excess = used.memory / limit.memory
            return Failure(FailureKind.MEMORY, "memory spike", excess=excess, measured=f"{used.memory >> 20:,} MiB")
        if used.cpu > limit.cpu and self.profile.settles:  # one that is never idle uses time without any case
            excess = used.cpu / (limit.cpu + self.profile.allowance(case))
            if excess > 1:
                return Failure(FailureKind.CPU, "CPU spike", excess=excess, measured=f"{used.cpu:.1f} s")
        return None
