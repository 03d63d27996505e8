"""The job behind `triage`: confirm and reduce what a run had no time for."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError
from fuzzproto.execute.failure import TargetLost
from fuzzproto.execute.prepare import prepared
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.session.model import Session
from fuzzproto.store.records import Finding
from fuzzproto.triage.examine import Triage


@dataclass(frozen=True, slots=True)
class TriageJob:
    """Sends the records of the store."""

    sessions: Sequence[Session]
    target: TargetSettings
    findings: Sequence[Finding]

    def run(self, channel: Channel) -> None:
        with prepared(self.sessions, self.target, channel.note, lambda: channel.stopping) as (executor, _):
            triage = Triage(executor, channel.send, self.findings)
            channel.winds_down = True
            try:
                for finding in self.findings:
                    if not finding.confirmed and not channel.stopping:
                        triage.retry(finding)
                while triage.owed and not channel.stopping:
                    triage.reduce_next(patient=True)
            except TargetLost:
                if not channel.stopping:
                    raise JobError(
                        "the target did not come back; restart it, and run 'fuzzproto triage' again"
                    ) from None
            triage.flush()
