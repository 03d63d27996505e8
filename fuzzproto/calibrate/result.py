"""What calibration returns."""

from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.calibrate.experiments.search import RelationSearch
from fuzzproto.calibrate.experiments.trial import LegTrial
from fuzzproto.execute.profile import Profile
from fuzzproto.oracles.failure import Failure
from fuzzproto.session.case import Case


class UnfinishedSearch(NamedTuple):
    search: RelationSearch
    trial: LegTrial  # whose result it is waiting for


class Calibration(NamedTuple):
    profile: Profile  # its recording holds the revised sessions
    changes: Sequence[str] = ()  # to the sessions, in words
    confirmed: int = 0  # how many derived tokens the target was seen to check
    failures: Sequence[tuple[Case, Failure]] = ()  # trials that the target did not survive
    unfinished: UnfinishedSearch | None = None
