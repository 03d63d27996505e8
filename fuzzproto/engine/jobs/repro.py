"""The job behind `repro`: play findings again, each on a fresh target."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.calibrate.prepare import prepared_target
from fuzzproto.engine.jobs.learning import learn_for
from fuzzproto.engine.worker import JobPipe
from fuzzproto.errors import JobError
from fuzzproto.execute.executor import Executor, TargetLost
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.oracles.registry import Oracles, missing_for
from fuzzproto.session.model import Session, Side
from fuzzproto.triage.confidence import try_budget
from fuzzproto.triage.finding import FindingRecord
from fuzzproto.triage.replayer import LONG_WAIT, SHORT_WAIT, Replayer, ReplayOptions, Reproducer
from fuzzproto.triage.signature import signature

_LEAST_TRIES = 2  # however long they take
_BURST_SECONDS = 3.0


class Reproduced(NamedTuple):
    finding: FindingRecord
    signature: str = ""  # of the failure seen now; empty if the target survived
    output: str = ""
    was_watched: bool = True
    unreached: str = ""  # why the replay did not get as far as the mutation, or could not show the failure
    tries: int = 0  # that passed, each on a fresh target
    evidence: str = ""


@dataclass(frozen=True, slots=True)
class ReproJob:
    sessions: Sequence[Session]
    target: TargetConfig
    findings: Sequence[FindingRecord]

    def run(self, channel: JobPipe) -> None:
        with prepared_target(self.sessions, self.target, channel.note, lambda: False) as target:
            for finding in self.findings if self.target.side is Side.CLIENT else ():
                if missing := self._missing(finding):
                    raise JobError(f"finding {finding.id} ({finding.signature}) would pass unseen; give {missing}")
            learn_for(self.findings, target)
            for finding in self.findings:
                try:
                    channel.send(self._reproduce(target.executor, target.oracles, finding))
                except TargetLost:
                    raise JobError(f"the target did not come back; restart it to try finding {finding.id}") from None

    def _missing(self, finding: FindingRecord) -> str:
        """A crash or a hang shows in any server, whichever oracle saw it first."""
        return "" if finding.kind.is_fatal else missing_for(finding.oracle, self.target.settings)

    def _reproduce(self, executor: Executor, oracles: Oracles, finding: FindingRecord) -> Reproduced:
        has_nothing_to_watch = not executor.plays_on_demand and not self.target.settings.log
        if has_nothing_to_watch and (finding.kind is FailureKind.CRASH or self._missing(finding)):
            Replayer(executor, oracles, lambda: False).reproduce(
                finding.cases, ReplayOptions(finding.kind, probe=False)
            )
            return Reproduced(finding, was_watched=False)
        return reproduce(executor, oracles, finding)


def reproduce(
    executor: Executor, oracles: Oracles, finding: FindingRecord, clock: Callable[[], float] = time.monotonic
) -> Reproduced:
    """Tries until the failure comes back, or could hardly have been missed, or the time is up."""
    replayer, budget = Replayer(executor, oracles, lambda: False), try_budget(finding)
    unreached = _why_unreached(executor.profile, finding)
    if not (unreached or finding.kind.is_fatal):
        unreached = oracles.why_blind(finding.oracle, finding.cases[-1])
    # A client that we do not start has to be run again for each try, perhaps by hand.
    can_repeat = not unreached and (executor.plays_on_demand or budget.is_intermittent)
    deadline, tries = clock() + budget.seconds, 0
    quick = ReplayOptions(finding.kind, finding.wait, debug=True)
    patient = quick._replace(wait=SHORT_WAIT if finding.reduced and not finding.wait else LONG_WAIT)
    while tries < _LEAST_TRIES or (can_repeat and tries < budget.tries and clock() < deadline):
        if again := replayer.reproduce(finding.cases, quick if tries else patient):
            return _came_back(finding, again, tries)
        tries += 1
    if can_repeat and tries < budget.tries and finding.kind is not FailureKind.LEAK:
        # Most intermittent failures need no fresh target, so the tries that are left are played without restarts.
        # They are not counted, and a failure of another sort may come from the repetition itself.
        end = clock() + executor.restart_seconds + _BURST_SECONDS
        again = Replayer(executor, oracles, lambda: clock() > end).reproduce(
            finding.cases * (budget.tries - tries), quick
        )
        if again and again.failure.what == finding.what:
            return _came_back(finding, again, tries)
    return Reproduced(finding, unreached=unreached, tries=tries)


def _came_back(finding: FindingRecord, again: Reproducer, tries: int) -> Reproduced:
    name, failure = signature(again.failure, again.stack, again.cases), again.failure
    return Reproduced(finding, name.text, failure.output, tries=tries, evidence=failure.evidence)


def _why_unreached(profile: Profile, finding: FindingRecord) -> str:
    """By the clean session, since a reduced case may rightly get other answers."""
    moves = [move for case in finding.cases for moves in case.connections for move in moves]
    needed = {move.leg_id for move in moves if move.edits} or {move.leg_id for move in moves}
    reasons = (
        f"{profile.recording.name(each.session, each.leg)} is out of reach, since {each.reason}"
        for each in profile.reach.untested
        if (each.session, each.leg) in needed
    )
    return next(reasons, "")
