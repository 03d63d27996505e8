"""The job behind `repro`: play findings again, each on a fresh target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError
from fuzzproto.execute.executor import Executor
from fuzzproto.execute.failure import TargetLost
from fuzzproto.execute.prepare import prepared
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.session.model import Session
from fuzzproto.store.records import Finding
from fuzzproto.triage.blame import LONG_WAIT, Replay, provoke
from fuzzproto.triage.signature import signature

_SHORT_WAIT = 0.05
_ATTEMPTS, _RACE_ATTEMPTS = 2, 12


class Reproduced(NamedTuple):
    finding: Finding
    signature: str  # of the failure seen now; empty if the target survived
    output: str
    was_watched: bool = True


@dataclass(frozen=True, slots=True)
class ReproJob:
    sessions: Sequence[Session]
    target: TargetSettings
    findings: Sequence[Finding]

    def run(self, channel: Channel) -> None:
        with prepared(self.sessions, self.target, channel.note, lambda: False) as (executor, _):
            for finding in self.findings:
                if lacking := executor.lacks(finding.kind, finding.what):
                    raise JobError(f"finding {finding.id} ({finding.signature}) would pass unseen; give {lacking}")
            for finding in self.findings:
                try:
                    channel.send(_reproduce(executor, finding))
                except TargetLost:
                    raise JobError(f"the target did not come back; restart it to try finding {finding.id}") from None


def _reproduce(executor: Executor, finding: Finding) -> Reproduced:
    if not executor.can_see(finding.kind):
        provoke(executor, finding.cases, Replay(finding.kind, probe=False))
        return Reproduced(finding, "", "", was_watched=False)
    is_race = 0 < finding.recurred < finding.replays
    wait = _SHORT_WAIT if finding.reduced and not finding.wait else LONG_WAIT
    for _ in range(_RACE_ATTEMPTS if is_race else _ATTEMPTS):
        if proof := provoke(executor, finding.cases, Replay(finding.kind, wait, debug=True)):
            return Reproduced(finding, signature(proof.failure, proof.stack, proof.cases).text, proof.failure.output)
    return Reproduced(finding, "", "")
