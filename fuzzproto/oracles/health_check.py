"""The command given with --health has failed."""

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Observation
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.session.case import Case


class HealthCheckOracle(Oracle):
    name = "health-check"

    @staticmethod
    def missing(settings: Settings) -> str:
        return "" if settings.health else "--health"

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        target = observation.target
        if target.failed_health_check is None:
            return None
        return Failure(FailureKind.ERROR, "failed its health check", output=target.failed_health_check, lag=target.lag)
