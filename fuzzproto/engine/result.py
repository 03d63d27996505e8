"""A case, what was observed, and what the oracles made of that."""

from typing import NamedTuple

from fuzzproto.execute.observation import Observation
from fuzzproto.oracles.failure import Failure
from fuzzproto.session.case import Case


class Result(NamedTuple):
    case: Case
    observation: Observation | None = None  # None if the case was skipped
    failure: Failure | None = None
