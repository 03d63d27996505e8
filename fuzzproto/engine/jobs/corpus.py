"""The job behind `replay RUN`: plays each kept case once."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fuzzproto.calibrate.prepare import prepared_target
from fuzzproto.engine.worker import JobPipe
from fuzzproto.errors import JobError
from fuzzproto.execute.executor import TargetLost
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.process.probes.edges import located
from fuzzproto.process.procfs import code_of
from fuzzproto.process.supervisor_client import CodeOffset, SupervisedProcess
from fuzzproto.session.case import Case
from fuzzproto.session.model import Session


class CorpusPlayed(NamedTuple):
    cases: int
    failures: Sequence[tuple[Case, str]]  # each with what went wrong
    programs: Sequence[Path]  # the files of code that the target has run
    reached_code: Collection[CodeOffset]  # if it had breakpoints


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
            process = target.context.process if isinstance(target.context.process, SupervisedProcess) else None
            programs = _programs(process, self.target.settings.command) if process else []
        channel.send(CorpusPlayed(len(self.corpus), failures, programs, process.reached_code if process else ()))


def _programs(process: SupervisedProcess, command: Sequence[str]) -> list[Path]:
    """The files of code that it has mapped. A client has ended by now, so that leaves only its command."""
    paths: dict[str, None] = {}
    for task in process.tasks:
        with suppress(OSError):
            paths |= dict.fromkeys(code.path for code in code_of(task))
    return [Path(path) for path in paths if path.startswith("/")] or [located(command[0])]
