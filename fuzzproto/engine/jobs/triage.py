"""The job behind `triage`: confirm and reduce what a run had no time for."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuzzproto.calibrate.prepare import prepared_target
from fuzzproto.engine.jobs.learning import learn_for
from fuzzproto.engine.worker import JobPipe
from fuzzproto.errors import JobError
from fuzzproto.execute.executor import TargetLost
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.session.model import Session
from fuzzproto.triage.finding import FindingRecord
from fuzzproto.triage.index import FindingIndex
from fuzzproto.triage.replayer import Replayer
from fuzzproto.triage.triage import Triage


@dataclass(frozen=True, slots=True)
class TriageJob:
    """Sends each change to the findings."""

    sessions: Sequence[Session]
    target: TargetConfig
    findings: Sequence[FindingRecord]

    def run(self, channel: JobPipe) -> None:
        with prepared_target(self.sessions, self.target, channel.note, lambda: channel.stopping) as target:
            learn_for(self.findings, target)
            replayer = Replayer(target.executor, target.oracles, lambda: channel.stopping)
            index = FindingIndex(self.findings, replayer.flat_legs, channel.send)
            triage = Triage(replayer, index)
            channel.winds_down = True
            try:
                for finding in self.findings:
                    if not finding.confirmed and not channel.stopping:
                        triage.retry(finding)
                while triage.unreduced and not channel.stopping:
                    triage.reduce_next(patient=True)
            except TargetLost:
                if not channel.stopping:
                    raise JobError(
                        "the target did not come back; restart it, and run 'fuzzproto triage' again"
                    ) from None
            index.flush()
