"""What `import fuzzproto` offers. Programs depend on it: things may be added, never changed."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fuzzproto.api import fuzzing, single_worker
from fuzzproto.api.arguments import REPRO_ARGUMENTS, RUN_ARGUMENTS, lists_arguments, settings_from
from fuzzproto.api.runs import load_baseline
from fuzzproto.config.settings import Settings
from fuzzproto.engine.messages import Started
from fuzzproto.errors import Interrupted, JobError
from fuzzproto.report import finding_text, verdict
from fuzzproto.session.model import Side
from fuzzproto.store import records
from fuzzproto.store.folder import FINDINGS
from fuzzproto.store.reader import read_run
from fuzzproto.triage.baseline import BaselineEntry, known_among
from fuzzproto.triage.finding import FindingRecord, Merged

_Path = str | os.PathLike[str]
_log = logging.getLogger("fuzzproto")


@dataclass(frozen=True, kw_only=True)
class Finding:
    id: int
    kind: str  # such as crash, hang, error or leak
    signature: str
    cause: str
    stack: tuple[str, ...]
    output: str
    known: bool  # it is in the baseline
    folder: Path | None  # with its bug report, script, session file and pcap; None if it is unconfirmed
    variants: tuple[str, ...] = ()  # the other signatures under which the bug has shown
    evidence: str = ""  # what was seen, where that is no stack or output

    def __str__(self) -> str:
        return f"Finding {self.id}: {self.kind}, {self.signature}\n  {self.cause}"


@dataclass(frozen=True, kw_only=True)
class Report:
    folder: Path
    cases: int
    seconds: float
    seed: int
    findings: tuple[Finding, ...]
    unconfirmed: tuple[Finding, ...]
    warnings: tuple[str, ...] = ()  # those that make it incomplete come first
    incomplete: bool = False  # some messages could not be tested, or a crash could not be confirmed
    checks: tuple[str, ...] = ()  # the names of those that ran

    @property
    def new_findings(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if not finding.known)


@lists_arguments(RUN_ARGUMENTS)
def fuzz(inputs: _Path | Sequence[_Path], command: Sequence[_Path] = (), **settings: Any) -> Report:
    """Fuzzes a server for `time` seconds or so many `cases`. Raises JobError if that cannot be done.

    Each keyword argument means what the command's option of that name does.
    """
    return _run(Side.CLIENT, inputs, settings_from(command, settings, RUN_ARGUMENTS))


@lists_arguments(RUN_ARGUMENTS)
def serve(inputs: _Path | Sequence[_Path], command: Sequence[_Path] = (), **settings: Any) -> Report:
    """The same for a client, by playing its server."""
    return _run(Side.SERVER, inputs, settings_from(command, settings, RUN_ARGUMENTS))


@lists_arguments(REPRO_ARGUMENTS)
def repro(
    run: _Path, command: Sequence[_Path] = (), *, finding: int | None = None, **settings: Any
) -> tuple[Finding, ...]:
    """Plays a run's findings again, or just one. Returns those that came back.

    If none did, but the target would not let one be tried, this raises JobError, unless `allow_incomplete` is set.
    """
    stored, given = read_run(Path(run)), settings_from(command, settings, REPRO_ARGUMENTS)
    try:
        results = list(single_worker.repro(stored, finding, given, _log.warning))
    except Interrupted:
        raise KeyboardInterrupt from None
    if unseen := [result.finding.id for result in results if not result.was_watched]:
        raise JobError(f"finding {unseen[0]} was served, but only the client's command would show how it went")
    came_back = tuple(_finding(result.finding, stored, known=False) for result in results if result.signature)
    untried = next((result for result in results if result.unreached), None)
    if untried and not (came_back or given.allow_incomplete):
        raise JobError(f"finding {untried.finding.id} could not be tried: {untried.unreached}")
    return came_back


def read_report(run: _Path, *, baseline: _Path | None = None) -> Report:
    """Reads a run folder, also while the run goes on."""
    return _report(read_run(Path(run)), load_baseline(os.fspath(baseline) if baseline else None))


def _run(side: Side, inputs: _Path | Sequence[_Path], settings: Settings) -> Report:
    if not (settings.time or settings.cases or settings.plateau):
        raise JobError("the run needs a bound; give time=, cases= or plateau=")
    names = [os.fspath(name) for name in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    request = fuzzing.FuzzRequest(names, side, settings)
    try:
        run = fuzzing.fuzz(request, _LoggedProgress())
    except Interrupted:
        raise KeyboardInterrupt from None
    if run.ended is records.Ending.INTERRUPTED:
        raise KeyboardInterrupt
    fuzzing.check_finished(run)
    return _report(run, request.baseline)


def _report(run: records.Run, baseline: Sequence[BaselineEntry]) -> Report:
    known = known_among(run.findings, baseline)
    return Report(
        folder=Path(run.folder),
        cases=run.cases,
        seconds=run.seconds,
        seed=run.setup.seed,
        findings=tuple(_finding(finding, run, finding.id in known) for finding in run.findings),
        unconfirmed=tuple(_finding(finding, run, known=False) for finding in run.unconfirmed),
        warnings=tuple(verdict.warnings_of(run)),
        incomplete=bool(verdict.why_incomplete(run)),
        checks=tuple(run.checks),
    )


def _finding(finding: FindingRecord, run: records.Run, known: bool) -> Finding:
    return Finding(
        id=finding.id,
        kind=finding.kind.value,
        signature=finding.signature,
        cause=finding_text.cause_of(finding, run),
        stack=tuple(map(str, finding.stack)),
        output=finding.output,
        known=known,
        folder=Path(run.folder, FINDINGS, str(finding.id)) if finding.confirmed else None,
        variants=finding.variants,
        evidence=finding.evidence,
    )


class _LoggedProgress:
    def note(self, text: str) -> None:
        _log.warning("%s", text)

    def waiting(self) -> None:
        pass

    def started(self, run: records.Run, start: Started) -> None:
        _log.info("fuzzing %s with seed %d; the run is in %s", start.target, run.setup.seed, run.folder)

    def found(self, news: FindingRecord | Merged) -> None:
        if isinstance(news, FindingRecord):
            _log.info("finding %d: %r", news.id, finding_text.title_of(news))

    def tick(self) -> None:
        pass
