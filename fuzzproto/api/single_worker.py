"""The jobs that need a target and only one worker: replay, repro, triage and the agent."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NoReturn, cast

from fuzzproto.api.inputs import Notify
from fuzzproto.api.run_recorder import RunRecorder
from fuzzproto.api.seeds import Inputs
from fuzzproto.api.targets import agent_transport, config_for_run, read_agent_secret, target_config
from fuzzproto.config.settings import Settings
from fuzzproto.engine.jobs.corpus import CorpusJob, CorpusPlayed
from fuzzproto.engine.jobs.replay import ClientReplay, ReplayJob, ServerReplay
from fuzzproto.engine.jobs.repro import Reproduced, ReproJob
from fuzzproto.engine.jobs.triage import TriageJob
from fuzzproto.engine.worker import Job, Note
from fuzzproto.errors import Interrupted, JobError
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.oracles.error_report import ErrorReportOracle
from fuzzproto.parallel.backend import Exited
from fuzzproto.parallel.interrupts import caught_interrupts
from fuzzproto.parallel.local import LocalBackend
from fuzzproto.session.model import Side
from fuzzproto.store.reader import read_corpus
from fuzzproto.store.records import Run
from fuzzproto.store.writer import reopen_run
from fuzzproto.triage.finding import FindingRecord, Merged

_WORKER = "worker"


def replay(inputs: Inputs, side: Side, settings: Settings, note: Notify) -> Iterator[ServerReplay | ClientReplay]:
    job = ReplayJob(inputs.sessions, target_config(settings, inputs.sessions, side, inputs.model))
    return cast(Iterator[ServerReplay | ClientReplay], events_of(job, note))


def replay_corpus(run: Run, settings: Settings, note: Notify, variables: Mapping[str, str] = {}) -> CorpusPlayed:
    """`variables` tell the target where to write its counters."""
    config = replace(_config_for_findings(run, settings, ()), counter_variables=dict(variables))
    job = CorpusJob(run.sessions, config, read_corpus(Path(run.folder)))
    (played,) = events_of(job, note)
    return cast(CorpusPlayed, played)


def repro(run: Run, number: int | None, settings: Settings, note: Notify) -> Iterator[Reproduced]:
    if number is not None and number not in run.failures:
        known = ", ".join(map(str, run.failures)) or "none"
        raise JobError(f"{run.folder} has no finding {number}; it has: {known}")
    findings = run.findings if number is None else [run.failures[number]]
    if not findings:
        hint = "; give an unconfirmed one's number to try it" if run.failures else ""
        note(f"{run.folder} has no confirmed findings{hint}")
        return iter(())
    job = ReproJob(run.sessions, _config_for_findings(run, settings, findings), findings)
    results = cast(Iterator[Reproduced], events_of(job, note))
    return map(_without_its_log, results) if "--log" in run.setup.options and not settings.log else results


def _without_its_log(result: Reproduced) -> Reproduced:
    """A finding does not say whether its report was in the target's output or in the log."""
    if result.finding.oracle != ErrorReportOracle.name or result.signature or result.unreached:
        return result
    return result._replace(unreached="the run may have seen it in the target's log; give --log again")


def triage(folder: Path, settings: Settings, note: Notify, found: Callable[[FindingRecord | Merged], None]) -> Run:
    with reopen_run(folder) as writer:
        run, recorder = writer.run, RunRecorder(writer, (), found)
        recorder.catch_up()
        findings = list(run.failures.values())
        if all(finding.reduced for finding in findings):
            note(f"{run.folder} has nothing left to confirm or reduce")
            return run
        job = TriageJob(run.sessions, _config_for_findings(run, settings, findings), findings)
        try:
            for event in events_of(job, note):
                recorder.take(event)
                recorder.tick()
        finally:
            recorder.write_page(live=False)
        return run


def agent(listen: str, settings: Settings, tell: Notify) -> NoReturn:
    if not settings.command:
        raise JobError("the agent needs the target's command, as in '-- ./server {port}'")
    transport = agent_transport(listen, allow_public=True, listening=True)
    secret = read_agent_secret(settings.secret_file)
    from fuzzproto.process.agent.server import Agent

    Agent(settings.command, not settings.no_trace, secret, tell).serve(transport)


def events_of(job: Job, note: Notify) -> Iterator[object]:
    """Runs the job in a worker that Ctrl-C can stop."""
    with caught_interrupts() as interrupts, LocalBackend() as backend:
        backend.start(_WORKER, job)
        while backend.running:
            for _ in range(interrupts.take_new()):
                backend.interrupt(_WORKER)
            for _, event in backend.events():
                if isinstance(event, Note):
                    note(event.text)
                elif not isinstance(event, Exited):
                    yield event
                elif event.problem:
                    raise JobError(event.problem)
        if interrupts.count:
            raise Interrupted


def _config_for_findings(run: Run, settings: Settings, findings: Collection[FindingRecord]) -> TargetConfig:
    """They need no feedback, but a call that was made to fail is part of its case."""
    faulty = next((finding for finding in findings if finding.has_fault), None)
    if faulty and not settings.command:
        raise JobError(f"finding {faulty.id} needs a call to fail inside the target; give its command after --")
    settings = settings.with_stored(run.setup.settings)
    return config_for_run(run, replace(settings, trace_calls=False, solve=False, fail_calls=bool(faulty)))
