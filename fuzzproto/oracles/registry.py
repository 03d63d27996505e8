"""The oracles, and the judging of an observation by all of them."""

from collections.abc import Iterator

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.extend.secrets import redacted
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.bypass import BypassOracle
from fuzzproto.oracles.crash import CrashOracle
from fuzzproto.oracles.difference import DifferenceOracle
from fuzzproto.oracles.disclosure import DisclosureOracle
from fuzzproto.oracles.error_report import ErrorReportOracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.oracles.hang import HangOracle
from fuzzproto.oracles.health_check import HealthCheckOracle
from fuzzproto.oracles.injection import InjectionOracle
from fuzzproto.oracles.leak import LeakOracle
from fuzzproto.oracles.reply_pattern import ReplyPatternOracle
from fuzzproto.oracles.resources import ResourceOracle
from fuzzproto.oracles.server_error import ServerErrorOracle
from fuzzproto.oracles.traversal import TraversalOracle
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import Case

# The gravest first. A case has the first failure that one of them reports.
ORACLES: list[type[Oracle]] = [
    CrashOracle,
    HangOracle,
    ResourceOracle,
    LeakOracle,
    InjectionOracle,
    TraversalOracle,
    BypassOracle,
    DisclosureOracle,
    ErrorReportOracle,
    ReplyPatternOracle,
    ServerErrorOracle,
    HealthCheckOracle,
    DifferenceOracle,
]
_OUTCOMES = {FailureKind.CRASH: Outcome.CRASHED, FailureKind.HANG: Outcome.HUNG}


class Oracles:
    """Those that can work with these settings."""

    def __init__(self, settings: Settings, profile: Profile) -> None:
        usable = (kind for kind in ORACLES if not kind.missing(settings) and kind.applies(settings, profile))
        self._oracles = [kind(settings, profile) for kind in usable if kind.name not in settings.skip_check]
        self._skipped = settings.skip_check
        self.probing: set[str] = set()  # the names of those whose probes have begun

    def __iter__(self) -> Iterator[Oracle]:
        return iter(self._oracles)

    def names(self) -> list[str]:
        """Of those that can report something by now."""
        ready = (each for each in self._oracles if each.is_ready)
        return [each.name for each in ready if each.name in self.probing or not each.needs_probes]

    def why_blind(self, name: str, case: Case) -> str:
        """Why this oracle would now miss its failure in the case. Empty if it would not."""
        why = next((each.why_blind(case) for each in self._oracles if each.name == name), "")
        why = "it is switched off" if name in self._skipped else why
        return why and f"the check '{name}' cannot see it, since {why}"

    def warnings(self) -> list[str]:
        return [warning for oracle in self._oracles for warning in oracle.warnings()]

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        for oracle in self._oracles:
            if failure := oracle.judge(case, observation):
                return failure._replace(
                    oracle=oracle.name,
                    output=redacted(observation.target.output.recent + failure.output),
                    evidence=redacted(failure.evidence),
                    stalled_at=observation.unanswered_from,
                )
        return None


def check_settings(settings: Settings) -> None:
    for kind in ORACLES:
        kind.check(settings)


def missing_for(oracle: str, settings: Settings) -> str:
    """What the user has to give, or a failure that this oracle has seen would now pass unseen."""
    return next((kind.missing(settings) for kind in ORACLES if kind.name == oracle), "")


def final_outcome(observation: Observation, failure: Failure | None) -> Outcome:
    """A case that was refused has not caused the failure that refused it."""
    if failure is None or observation.outcome is Outcome.REFUSED:
        return observation.outcome
    return _OUTCOMES.get(failure.kind, observation.outcome)
