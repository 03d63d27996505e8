"""The other jobs that need a target: replay, repro, triage and the agent."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn, TypeVar

from fuzzproto.api.guidance import for_findings
from fuzzproto.api.inputs import Notify
from fuzzproto.api.options import TargetOptions
from fuzzproto.api.scribe import Scribe
from fuzzproto.api.seeds import Inputs
from fuzzproto.api.targets import agent_endpoint, read_secret, settings_for, target_settings
from fuzzproto.api.working import running
from fuzzproto.engine.replay import Replayed, ReplayJob
from fuzzproto.engine.replay_client import Answered, AnswerJob
from fuzzproto.engine.repro import Reproduced, ReproJob
from fuzzproto.engine.triage import TriageJob
from fuzzproto.engine.worker import Job, Note
from fuzzproto.errors import Interrupted, JobError
from fuzzproto.session.model import Side
from fuzzproto.store.records import Finding, Merged, Run
from fuzzproto.store.writer import reopen_run

_Event = TypeVar("_Event")


def replay(inputs: Inputs, target: TargetOptions, note: Notify) -> Iterator[Replayed]:
    settings = target_settings(target, inputs.sessions, Side.CLIENT, inputs.model)
    return _results(ReplayJob(inputs.sessions, settings), Replayed, note)


def answer(inputs: Inputs, target: TargetOptions, note: Notify) -> Answered:
    settings = target_settings(target, inputs.sessions, Side.SERVER, inputs.model)
    (answered,) = _results(AnswerJob(inputs.sessions, settings), Answered, note)
    return answered


def repro(run: Run, number: int | None, target: TargetOptions, note: Notify) -> Iterator[Reproduced]:
    if number is not None and number not in run.failures:
        known = ", ".join(map(str, run.failures)) or "none"
        raise JobError(f"{run.folder} has no finding {number}; it has: {known}")
    findings = run.findings if number is None else [run.failures[number]]
    if not findings:
        hint = "; give an unconfirmed one's number to try it" * bool(run.failures)
        note(f"{run.folder} has no confirmed findings{hint}")
        return iter(())
    settings = for_findings(settings_for(run, target), findings)
    return _results(ReproJob(run.sessions, settings, findings), Reproduced, note)


def triage(folder: Path, target: TargetOptions, note: Notify, found: Callable[[Finding | Merged], None]) -> Run:
    with reopen_run(folder) as writer:
        run, scribe = writer.run, Scribe(writer, (), found)
        scribe.catch_up()
        if all(finding.reduced for finding in run.failures.values()):
            note(f"{run.folder} has nothing left to confirm or reduce")
        else:
            settings = for_findings(settings_for(run, target), run.failures.values())
            try:
                for event in _results(TriageJob(run.sessions, settings, list(run.failures.values())), object, note):
                    scribe.take(event)
            finally:
                scribe.write_page(live=False)
        return run


def agent(listen: str, command: Sequence[str], trace: bool, secret_file: str | None, tell: Notify) -> NoReturn:
    if not command:
        raise JobError("the agent needs the target's command, as in '-- ./server {port}'")
    endpoint, secret = agent_endpoint(listen, allow_public=True, listening=True), read_secret(secret_file)
    from fuzzproto.process.agent.server import Agent

    Agent(command, trace, secret, tell).serve(endpoint)


def _results(job: Job, kind: type[_Event], note: Notify) -> Iterator[_Event]:
    with running(job) as worker:
        for event in worker.events():
            if isinstance(event, Note):
                note(event.text)
            elif isinstance(event, kind):
                yield event
        if worker.interrupted:
            raise Interrupted
