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
from fuzzproto.triage.blame import LONG_WAIT, provoke
from fuzzproto.triage.signature import signature

_ATTEMPTS = 3  # a race does not come back every time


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
                    attempts = (provoke(executor, list(enumerate(finding.cases)), LONG_WAIT) for _ in range(_ATTEMPTS))
                    provoked = next(filter(None, attempts), None)
                except TargetLost:
                    raise JobError(f"the target did not come back; restart it to try finding {finding.id}") from None
                if provoked:
                    failure, suspects = provoked
                    channel.send(Reproduced(finding, signature(failure, suspects[-1][1]), failure.output))
                else:
                    channel.send(Reproduced(finding, "", ""))
