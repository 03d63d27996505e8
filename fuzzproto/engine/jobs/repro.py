"""The job behind `repro`: play findings again, each on a fresh target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.calibrate.prepare import prepared_target
from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError
from fuzzproto.execute.executor import TargetLost
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.oracles.registry import missing_for
from fuzzproto.session.model import Session, Side
from fuzzproto.triage.finding import FindingRecord
from fuzzproto.triage.replayer import LONG_WAIT, SHORT_WAIT, Replayer, ReplayOptions
from fuzzproto.triage.signature import signature

_ATTEMPTS, _RACE_ATTEMPTS = 2, 12


class Reproduced(NamedTuple):
    finding: FindingRecord
    signature: str = ""  # of the failure seen now; empty if the target survived
    output: str = ""
    was_watched: bool = True
    unreached: str = ""  # why the replay did not get as far as the mutation, if so


@dataclass(frozen=True, slots=True)
class ReproJob:
    sessions: Sequence[Session]
    target: TargetConfig
    findings: Sequence[FindingRecord]

    def run(self, channel: Channel) -> None:
        with prepared_target(self.sessions, self.target, channel.note, lambda: False) as target:
            for finding in self.findings if self.target.side is Side.CLIENT else ():
                if missing := self._missing(finding):
                    raise JobError(f"finding {finding.id} ({finding.signature}) would pass unseen; give {missing}")
            replayer = Replayer(target.executor, target.oracles, lambda: False)
            for finding in self.findings:
                try:
                    channel.send(self._reproduce(replayer, finding))
                except TargetLost:
                    raise JobError(f"the target did not come back; restart it to try finding {finding.id}") from None

    def _missing(self, finding: FindingRecord) -> str:
        """A crash or a hang shows in any server, whichever oracle saw it first."""
        return "" if finding.kind.is_fatal else missing_for(finding.oracle, self.target.settings)

    def _reproduce(self, replayer: Replayer, finding: FindingRecord) -> Reproduced:
        has_nothing_to_watch = not replayer.executor.plays_on_demand and not self.target.settings.log
        if has_nothing_to_watch and (finding.kind is FailureKind.CRASH or self._missing(finding)):
            replayer.reproduce(finding.cases, ReplayOptions(finding.kind, probe=False))
            return Reproduced(finding, was_watched=False)
        is_race = 0 < finding.recurred < finding.replays
        how = ReplayOptions(finding.kind, SHORT_WAIT if finding.reduced and not finding.wait else LONG_WAIT, debug=True)
        for _ in range(_RACE_ATTEMPTS if is_race else _ATTEMPTS):
            if again := replayer.reproduce(finding.cases, how):
                return Reproduced(
                    finding, signature(again.failure, again.stack, again.cases).text, again.failure.output
                )
        return Reproduced(finding, unreached=_why_unreached(replayer.executor.profile, finding))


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
