"""The jobs that need a target. Each starts a worker, and passes on what it reports."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Protocol, TypeVar

import fuzzproto
from fuzzproto.api.inputs import Notify
from fuzzproto.api.targets import TargetOptions, target_settings
from fuzzproto.engine.fuzz import INTERRUPTED, Ended, FuzzJob, Limits, Started
from fuzzproto.engine.replay import Replayed, ReplayJob
from fuzzproto.engine.repro import Reproduced, ReproJob
from fuzzproto.engine.worker import Job, Note, Worker, start_worker
from fuzzproto.errors import JobError
from fuzzproto.mutate.plan import PlanSettings
from fuzzproto.session.model import Session
from fuzzproto.store.database import RunWriter, check_unused, create_run
from fuzzproto.store.records import Batch, Finding, Run, Setup

_Event = TypeVar("_Event")


@dataclass(frozen=True, slots=True)
class FuzzRequest:
    inputs: Sequence[str]
    sessions: list[Session]
    target: TargetOptions
    plan: PlanSettings
    limits: Limits
    folder: Path | None = None


class Progress(Protocol):
    def note(self, text: str) -> None: ...

    def started(self, run: Run, start: Started) -> None: ...

    def found(self, finding: Finding) -> None: ...

    def tick(self) -> None: ...


def fuzz(request: FuzzRequest, progress: Progress) -> Run:
    if request.folder:
        check_unused(request.folder)
    job = FuzzJob(request.sessions, target_settings(request.target, request.sessions), request.plan, request.limits)
    writer: RunWriter | None = None
    with _running(job) as worker, ExitStack() as stack:
        for event in worker.events():
            if isinstance(event, Note):
                progress.note(event.text)
            elif isinstance(event, Started):  # only now, so that a run that cannot start leaves no folder
                writer = stack.enter_context(create_run(_new_run(request, event)))
                progress.started(writer.run, event)
            elif writer:
                _store(event, writer, progress)
                progress.tick()
        if writer is None:
            raise JobError("interrupted before the fuzzing began")
        if not writer.run.ended:
            writer.end(INTERRUPTED)
    return writer.run


def _store(event: object, writer: RunWriter, progress: Progress) -> None:
    if isinstance(event, Batch):
        writer.add_batch(event)
    elif isinstance(event, Ended):
        writer.end(event.reason)
    elif isinstance(event, Finding):
        before = writer.run.failures.get(event.id)
        writer.put_finding(event)
        if before is None or before.confirmed != event.confirmed:
            progress.found(event)


def _new_run(request: FuzzRequest, start: Started) -> Run:
    plan = request.plan
    setup = Setup(
        started=datetime.now().astimezone().isoformat(timespec="seconds"),
        release=fuzzproto.__version__,
        inputs=list(request.inputs),
        target=start.target,
        options=request.target.as_arguments(),
        command=list(request.target.command),
        seed=plan.seed,
        strategies=list(plan.strategies),
        weights=dict(plan.weights),
        sizes=[plan.sizes.start, plan.sizes[-1], plan.sizes.step],
        heuristics=start.heuristics,
    )
    return Run(str(request.folder or _dated_folder()), setup, start.sessions)


def _dated_folder() -> Path:
    name = time.strftime("run-%Y%m%d-%H%M%S")
    candidates = (Path(name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in candidates if not folder.exists())


def replay(sessions: Sequence[Session], target: TargetOptions, note: Notify) -> Iterator[Replayed]:
    return _results(ReplayJob(sessions, target_settings(target, sessions)), Replayed, note)


def repro(run: Run, number: int | None, target: TargetOptions, note: Notify) -> Iterator[Reproduced]:
    if number is not None and number not in run.failures:
        known = ", ".join(map(str, run.failures)) or "none"
        raise JobError(f"{run.folder} has no finding {number}; it has: {known}")
    findings = run.findings if number is None else [run.failures[number]]
    if not findings:
        note(
            f"{run.folder} has no confirmed findings"
            + "; give an unconfirmed one's number to try it" * bool(run.failures)
        )
        return iter(())
    return _results(ReproJob(run.sessions, target_settings(target, run.sessions), findings), Reproduced, note)


def _results(job: Job, kind: type[_Event], note: Notify) -> Iterator[_Event]:
    with _running(job) as worker:
        for event in worker.events():
            if isinstance(event, kind):
                yield event
            elif isinstance(event, Note):
                note(event.text)
        if worker.interrupted:
            raise JobError("interrupted")


@contextmanager
def _running(job: Job) -> Iterator[Worker]:
    """While the worker runs, Ctrl-C and SIGTERM ask it to stop instead of ending this process."""
    with start_worker(job) as worker, ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, worker.interrupt))
        yield worker
