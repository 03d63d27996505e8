"""The job behind `repro`: play findings again, each on a fresh target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError
from fuzzproto.execute.calibrate import calibrate
from fuzzproto.execute.executor import Executor, TargetLost
from fuzzproto.execute.harness import TargetSettings, open_harness
from fuzzproto.session.model import Session
from fuzzproto.store.records import Finding
from fuzzproto.triage.confirm import provoke
from fuzzproto.triage.signature import signature


class Reproduced(NamedTuple):
    finding: Finding
    signature: str  # of the failure seen now; empty if the target survived
    output: str


@dataclass(frozen=True, slots=True)
class ReproJob:
    sessions: Sequence[Session]
    target: TargetSettings
    findings: Sequence[Finding]

    def run(self, channel: Channel) -> None:
        with open_harness(self.sessions, self.target, channel.note) as harness:
            executor = Executor(harness, calibrate(harness, revise=False), lambda: False)
            for finding in self.findings:
                try:
                    provoked = provoke(executor, finding.cases)
                except TargetLost:
                    raise JobError(f"the target did not come back; restart it to try finding {finding.id}") from None
                if provoked:
                    failure, count = provoked
                    channel.send(Reproduced(finding, signature(failure, finding.cases[count - 1]), failure.output))
                else:
                    channel.send(Reproduced(finding, "", ""))
