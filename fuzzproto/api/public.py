"""What `import fuzzproto` offers. Programs depend on it: things may be added, never changed."""

import logging
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack

from fuzzproto.api import fuzzing, jobs
from fuzzproto.api.inputs import Choice
from fuzzproto.api.options import TargetOptions
from fuzzproto.api.runs import load_baseline
from fuzzproto.engine.fuzz import Started
from fuzzproto.engine.limits import Limits
from fuzzproto.errors import Interrupted, JobError
from fuzzproto.execute.settings import Feedback
from fuzzproto.report import finding_text
from fuzzproto.session.model import Side
from fuzzproto.store import records
from fuzzproto.store.folder import FINDINGS
from fuzzproto.store.reader import read_run
from fuzzproto.triage.baseline import Known, known_among

_Path = str | os.PathLike[str]
_MOST_JOBS = 256
_log = logging.getLogger("fuzzproto")


class TargetArguments(TypedDict, total=False):
    """Each means what the command's option of that name does."""

    target: str
    isolate: bool
    allow_public: bool
    no_trace: bool
    timeout: float
    rate: float
    source: str
    sni: str
    cert: _Path
    key: _Path
    agent: str
    secret_file: _Path
    restart: str
    health: str
    log: _Path
    log_pattern: str
    memory_limit: float
    cpu_limit: float
    listen: str
    interface: str
    client: str | Sequence[str]
    beacon: str
    success_pattern: str
    check: str
    plugin: _Path | Sequence[_Path]


@dataclass(frozen=True, kw_only=True)
class Finding:
    id: int
    kind: str  # crash, hang, memory, cpu or error
    signature: str
    cause: str
    stack: tuple[str, ...]
    output: str
    known: bool  # it is in the baseline
    folder: Path | None  # with its bug report, script, session file and pcap; None if it is unconfirmed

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

    @property
    def new_findings(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if not finding.known)


class _Guidance(NamedTuple):
    feedback: str | None
    plateau: float | None
    jobs: int
    trace_calls: bool
    fail_calls: bool
    solve: bool


def fuzz(
    inputs: _Path | Sequence[_Path],
    command: Sequence[_Path] = (),
    *,
    time: float | None = None,
    cases: int | None = None,
    seed: int | None = None,
    out: _Path | None = None,
    resume: bool = False,
    baseline: _Path | None = None,
    grammar: _Path | None = None,
    feedback: str | None = None,
    plateau: float | None = None,
    jobs: int = 1,
    trace_calls: bool = False,
    fail_calls: bool = False,
    solve: bool = False,
    **target: Unpack[TargetArguments],
) -> Report:
    """Fuzzes a server for `time` seconds or so many `cases`. Raises JobError if that cannot be done."""
    guidance = _Guidance(feedback, plateau, jobs, trace_calls, fail_calls, solve)
    return _run(Side.CLIENT, inputs, command, time, cases, seed, out, resume, baseline, grammar, guidance, target)


def serve(
    inputs: _Path | Sequence[_Path],
    command: Sequence[_Path] = (),
    *,
    time: float | None = None,
    cases: int | None = None,
    seed: int | None = None,
    out: _Path | None = None,
    resume: bool = False,
    baseline: _Path | None = None,
    grammar: _Path | None = None,
    feedback: str | None = None,
    plateau: float | None = None,
    jobs: int = 1,
    trace_calls: bool = False,
    fail_calls: bool = False,
    solve: bool = False,
    **target: Unpack[TargetArguments],
) -> Report:
    """The same for a client, by playing its server."""
    guidance = _Guidance(feedback, plateau, jobs, trace_calls, fail_calls, solve)
    return _run(Side.SERVER, inputs, command, time, cases, seed, out, resume, baseline, grammar, guidance, target)


def _run(
    side: Side,
    inputs: _Path | Sequence[_Path],
    command: Sequence[_Path],
    time: float | None,
    cases: int | None,
    seed: int | None,
    out: _Path | None,
    resume: bool,
    baseline: _Path | None,
    grammar: _Path | None,
    guidance: _Guidance,
    target: TargetArguments,
) -> Report:
    if time is None and cases is None and guidance.plateau is None:
        raise JobError("the run needs a bound; give time=, cases= or plateau=")
    _check_amounts(time=time, cases=cases, plateau=guidance.plateau)
    if guidance.feedback not in (None, *Feedback):
        raise JobError(f"feedback= must be one of: {', '.join(Feedback)}")
    if not isinstance(guidance.jobs, int) or not 0 < guidance.jobs <= _MOST_JOBS:
        raise JobError(f"jobs= must be a whole number from 1 to {_MOST_JOBS}")
    if not isinstance(cases or 0, int) or not isinstance(seed or 0, int) or not 0 <= (seed or 0) < 2**63:
        raise JobError("cases= and seed= must be whole numbers, and not below zero")
    names = [os.fspath(name) for name in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    known = load_baseline(Path(baseline) if baseline else None)
    options = _options(command, target)
    request = fuzzing.FuzzRequest(
        names,
        options,
        Limits(time, cases, baseline=known, plateau=guidance.plateau),
        Choice.of(None, None, False, side, options.plugin, os.fspath(grammar) if grammar else None),
        plan={} if seed is None else {"seed": seed},
        folder=Path(out) if out else None,
        resume=resume,
        transcripts=side is Side.SERVER,
        feedback=guidance.feedback,
        trace_calls=guidance.trace_calls,
        fail_calls=guidance.fail_calls,
        jobs=guidance.jobs,
        solve=guidance.solve,
    )
    try:
        run = fuzzing.fuzz(request, _Logged())
    except Interrupted:
        raise KeyboardInterrupt from None
    if run.ended is records.Ending.INTERRUPTED:
        raise KeyboardInterrupt
    fuzzing.check_finished(run)
    return _report(run, known)


def repro(
    run: _Path, command: Sequence[_Path] = (), *, finding: int | None = None, **target: Unpack[TargetArguments]
) -> tuple[Finding, ...]:
    """Plays a run's findings again, or just one. Returns those that came back."""
    stored = read_run(Path(run))
    try:
        results = list(jobs.repro(stored, finding, _options(command, target), _log.warning))
    except Interrupted:
        raise KeyboardInterrupt from None
    if unseen := [result.finding.id for result in results if not result.was_watched]:
        raise JobError(f"finding {unseen[0]} was served, but only the client's command would show how it went")
    return tuple(_finding(result.finding, stored, known=False) for result in results if result.signature)


def read_report(run: _Path, *, baseline: _Path | None = None) -> Report:
    """Reads a run folder, also while the run goes on."""
    return _report(read_run(Path(run)), load_baseline(Path(baseline) if baseline else None))


def _check_amounts(**amounts: object) -> None:
    for name, value in amounts.items():
        if value is not None and not (isinstance(value, int | float) and 0 < value <= 1e9):
            raise JobError(f"{name}= must be a number above zero")


def _options(command: Sequence[_Path], target: TargetArguments) -> TargetOptions:
    if unknown := target.keys() - TargetArguments.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    _check_amounts(**{name: target.get(name) for name in ("timeout", "rate", "memory_limit", "cpu_limit")})
    given: dict[str, Any] = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in target.items()
    }
    for name in ("client", "plugin"):
        values = given.get(name, ())
        given[name] = (values,) if isinstance(values, str) else tuple(map(os.fspath, values))
    return TargetOptions(
        command=tuple(shlex.split(command) if isinstance(command, str) else map(str, command)), **given
    )


def _report(run: records.Run, baseline: Sequence[Known]) -> Report:
    known = known_among(run.findings, baseline)
    return Report(
        folder=Path(run.folder),
        cases=run.cases,
        seconds=run.seconds,
        seed=run.setup.seed,
        findings=tuple(_finding(finding, run, finding.id in known) for finding in run.findings),
        unconfirmed=tuple(_finding(finding, run, known=False) for finding in run.unconfirmed),
    )


def _finding(finding: records.Finding, run: records.Run, known: bool) -> Finding:
    return Finding(
        id=finding.id,
        kind=finding.kind.value,
        signature=finding.signature,
        cause=finding_text.cause_of(finding, run),
        stack=tuple(map(str, finding.stack)),
        output=finding.output,
        known=known,
        folder=Path(run.folder, FINDINGS, str(finding.id)) if finding.confirmed else None,
    )


class _Logged:
    def note(self, text: str) -> None:
        _log.warning("%s", text)

    def started(self, run: records.Run, start: Started) -> None:
        _log.info("fuzzing %s with seed %d; the run is in %s", start.target, run.setup.seed, run.folder)

    def found(self, news: records.Finding | records.Merged) -> None:
        if isinstance(news, records.Finding):
            _log.info("finding %d: %r", news.id, finding_text.title_of(news))

    def tick(self) -> None:
        pass
