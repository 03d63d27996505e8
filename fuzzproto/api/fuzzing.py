"""Starts a run, or resumes one."""

import random
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, Protocol

import fuzzproto
from fuzzproto.api.grammars import grammar_text
from fuzzproto.api.guidance import for_several_jobs, guided
from fuzzproto.api.inputs import Choice
from fuzzproto.api.options import TargetOptions
from fuzzproto.api.runs import JOBS, earlier_run, plan_of
from fuzzproto.api.scribe import Scribe
from fuzzproto.api.seeds import load_seeds
from fuzzproto.api.targets import settings_for, target_settings
from fuzzproto.api.working import running
from fuzzproto.engine.fuzz import Ended, FuzzJob, Started
from fuzzproto.engine.limits import Earlier, Limits
from fuzzproto.engine.scouts import Seat
from fuzzproto.engine.worker import Note
from fuzzproto.errors import Interrupted, JobError
from fuzzproto.execute.settings import Feedback, Guidance
from fuzzproto.mutate.plan import PlanSettings, rule_weights
from fuzzproto.session.model import Side
from fuzzproto.store.folder import check_unused, holds_run
from fuzzproto.store.reader import read_corpus
from fuzzproto.store.records import Ending, Finding, Merged, Run, Setup
from fuzzproto.store.writer import RunWriter, create_run, reopen_run

_OPTION_NAMES = {"strategies": "strategy", "weights": "weight", "fixed_cases": "fixed"}


@dataclass(frozen=True, slots=True)
class FuzzRequest:
    inputs: Sequence[str]
    target: TargetOptions
    limits: Limits
    choice: Choice = field(default_factory=Choice)
    plan: dict[str, Any] = field(default_factory=dict)  # those PlanSettings that the user has chosen
    folder: Path | None = None
    resume: bool = False
    transcripts: bool = False
    feedback: str | None = None
    trace_calls: bool = False
    fail_calls: bool = False
    jobs: int = 1
    solve: bool = False


class Progress(Protocol):
    def note(self, text: str) -> None: ...

    def started(self, run: Run, start: Started) -> None: ...

    def found(self, news: Finding | Merged) -> None: ...

    def tick(self) -> None: ...


def fuzz(request: FuzzRequest, progress: Progress) -> Run:
    if request.resume and not request.folder:
        raise JobError("--resume needs the run's folder; add --out RUN")
    if request.jobs > 1:
        request = replace(request, target=for_several_jobs(request.target))
    with ExitStack() as stack:
        earlier = None
        if request.folder and request.resume and holds_run(request.folder):
            earlier = stack.enter_context(reopen_run(request.folder))
        job = resumed_job(request, earlier.run, progress) if earlier else new_job(request, progress)
        scribe: Scribe | None = None
        reason = Ending.INTERRUPTED
        worker = stack.enter_context(running(job))
        for event in worker.events():
            if isinstance(event, Note):
                progress.note(event.text)
            elif isinstance(event, Started):  # only now, so that a run that cannot start leaves no folder
                writer = earlier or stack.enter_context(create_run(new_run(request, job, event)))
                if event.digest != writer.run.setup.digest:
                    progress.note(f"release {writer.run.setup.release} made other cases, so some may be tried again")
                scribe = begin(writer, request, progress)
                progress.started(scribe.run, event)
            elif isinstance(event, Ended):
                reason = event.reason
            elif scribe:
                scribe.take(event)
                progress.tick()
                if scribe.writer.is_full and not worker.interrupted:
                    worker.interrupt()
        if scribe is None:
            raise Interrupted("interrupted before the fuzzing began")
        scribe.writer.end(Ending.DISK_FULL if scribe.writer.is_full else reason)
        scribe.write_page(live=False)
    return scribe.run


def check_finished(run: Run) -> None:
    if run.ended is Ending.PLUGIN_FAILED:
        raise JobError(f"the plugin failed as shown above; {run.folder} is intact, so fix it and go on with --resume")
    if run.ended is Ending.DISK_FULL:
        raise JobError(f"the disk is full; {run.folder} is intact, so free some space and go on with --resume")
    if run.ended is Ending.TIME and run.side is Side.SERVER and not run.setup.command and not run.cases:
        raise JobError(f"no client came to {run.setup.target} with a request that a case fits; point yours at it")
    if run.ended is Ending.TARGET_LOST and not run.findings:
        raise JobError("the target failed and did not come back to confirm it; restart it, and run 'fuzzproto triage'")


def begin(writer: RunWriter, request: FuzzRequest, progress: Progress) -> Scribe:
    if writer.run.ended:
        writer.end(None)
    scribe = Scribe(writer, request.limits.baseline, progress.found)
    scribe.catch_up()
    return scribe


def new_job(request: FuzzRequest, progress: Progress) -> FuzzJob:
    if not request.inputs:
        raise JobError(f"{request.folder} holds no run to resume; give an INPUT to start one")
    if request.folder:
        check_unused(request.folder)
    choice = replace(request.choice, rule_weights=rule_weights(request.plan.get("weights", {})))
    source = earlier_run(request.inputs, choice)
    if source:
        known = plan_of(source)
        sessions, model, given = source.sessions, source.setup.model, {"grammar": known.grammar, "added": known.added}
    else:
        sessions, model, grammar = load_seeds(request.inputs, choice, progress.note)
        given = {"grammar": grammar}
    plan = PlanSettings(**{"seed": random.randrange(1_000_000), **given, **request.plan})
    if not plan.grammar and plan.strategies == ("grammar", "fixed"):
        raise JobError("--strategy grammar needs the grammar; add --grammar FILE")
    # Whoever names the strategies wants no other cases.
    feedback = Feedback(request.feedback or ("none" if "strategies" in request.plan else "auto"))
    if source and feedback is Feedback.NONE:
        progress.note(f"with no feedback, only the sessions of {source.folder} are used, and not its corpus")
    target = target_settings(request.target, sessions, request.choice.side, model)
    target = guided(target, Guidance(feedback, request.trace_calls, request.fail_calls, request.solve))
    job = FuzzJob(sessions, target, plan, request.limits, request.transcripts, seat=Seat(0, request.jobs))
    return replace(job, revise=False, inherited=read_corpus(Path(source.folder))) if source else job


def resumed_job(request: FuzzRequest, run: Run, progress: Progress) -> FuzzJob:
    if run.side is not request.choice.side:
        raise JobError(f"{run.folder} is a run of '{JOBS[run.side]}'; resume it with that command")
    plan = plan_of(run)
    for name, value in request.plan.items():
        stored = getattr(plan, name)
        if value[0] != stored[0] if name == "fixed_cases" and stored else value != stored:
            option = _OPTION_NAMES.get(name, name)
            raise JobError(f"{run.folder} was started with another --{option}; leave that out, or start a new run")
    if (given := request.choice.grammar) and grammar_text(given, request.choice.extensions)[0] not in (
        plan.grammar or ()
    ):
        raise JobError(f"{run.folder} was started with another --grammar; leave that out, or start a new run")
    if request.inputs and [Path(name).name for name in request.inputs] != [
        Path(name).name for name in run.setup.inputs
    ]:
        raise JobError(
            f"{run.folder} was started from {', '.join(run.setup.inputs)}; leave the input out, or start a new run"
        )
    if request.limits.cases and run.cases >= request.limits.cases:
        progress.note(f"{run.folder} has played {run.cases:,} cases already, and --cases counts the whole run")
    setup = run.setup
    if request.feedback not in (None, "auto", setup.feedback):
        raise JobError(
            f"{run.folder} was started with --feedback {setup.feedback}; leave that out, or give the folder as the "
            "INPUT of a new run"
        )
    tracing, failing = request.trace_calls or setup.trace_calls, request.fail_calls or setup.fail_calls
    guidance = Guidance(Feedback(setup.feedback), tracing, failing, request.solve or setup.solve)
    target = guided(settings_for(run, request.target), guidance)
    corpus = read_corpus(Path(run.folder))
    earlier = Earlier(run.next_case, run.cases, run.seconds, list(run.failures.values()), run.planned, corpus)
    job = FuzzJob(run.sessions, target, plan, request.limits, request.transcripts, seat=Seat(0, request.jobs))
    return replace(job, revise=False, earlier=earlier)


def new_run(request: FuzzRequest, job: FuzzJob, start: Started) -> Run:
    plan, options = job.plan, request.target
    setup = Setup(
        started=datetime.now().astimezone().isoformat(timespec="seconds"),
        release=fuzzproto.__version__,
        inputs=list(request.inputs),
        target=start.target,
        datagrams=job.target.endpoint.datagrams,
        options=options.as_arguments(),
        command=start.command,
        seed=plan.seed,
        strategies=list(plan.strategies),
        weights=dict(plan.weights),
        sizes=[plan.sizes.start, plan.sizes[-1], plan.sizes.step],
        fixed_cases=plan.fixed_cases[0].decode() if plan.fixed_cases else None,
        legs=[[session + 1, leg + 1] for session, leg in start.legs],
        heuristics=start.heuristics,
        log_pattern=options.log_pattern,
        memory_limit=options.memory_limit,
        cpu_limit=options.cpu_limit,
        side=job.target.side.value,
        model=job.target.model,
        digest=start.digest,
        grammar=list(plan.grammar) if plan.grammar else None,
        rules=start.rules,
        added=start.added,
        feedback=start.feedback.value,
        trace_calls=request.trace_calls,
        fail_calls=request.fail_calls,
        solve=request.solve,
    )
    return Run(str(request.folder or dated_folder()), setup, start.sessions)


def dated_folder() -> Path:
    name = time.strftime("run-%Y%m%d-%H%M%S")
    candidates = (Path(name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in candidates if not folder.exists())
