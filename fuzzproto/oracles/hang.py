"""The target loops, has stopped answering, or never exits."""

from fuzzproto.execute.observation import Observation, StallKind
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.session.case import Case


class HangOracle(Oracle):
    name = "hang"

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        stall = observation.target.stall
        if not stall or stall.kind is StallKind.RUNAWAY_MEMORY:  # that one is a spike
            return None
        lag = observation.target.lag
        return Failure(FailureKind.HANG, stall.kind.value, stall.site, provisional=stall.is_provisional, lag=lag)
