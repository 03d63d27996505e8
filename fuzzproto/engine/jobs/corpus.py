"""The job behind `replay RUN`: plays each kept case once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.calibrate.prepare import prepared_target
from fuzzproto.engine.worker import JobPipe
from fuzzproto.errors import JobError
from fuzzproto.execute.executor import TargetLost
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.session.case import Case
from fuzzproto.session.model import Session


class CorpusPlayed(NamedTuple):
    cases: int
    failures: Sequence[tuple[Case, str]]  # each with what went wrong


@dataclass(frozen=True, slots=True)
class CorpusJob:
    """Calibration plays the recorded sessions first."""

    sessions: Sequence[Session]
    target: TargetConfig
    corpus: Sequence[Case]

    def run(self, channel: JobPipe) -> None:
        failures = []
        with prepared_target(self.sessions, self.target, channel.note, lambda: False) as target:
            try:
                for case in self.corpus:
                    failure = target.oracles.judge(case, target.executor.run(case))
                    if failure and failure.kind.needs_restart:
                        failures.append((case, failure.what))
                        target.executor.recover()
            except TargetLost:
                raise JobError("the target did not come back; restart it, and try again") from None
        channel.send(CorpusPlayed(len(self.corpus), failures))
