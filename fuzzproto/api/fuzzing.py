"""Starts a run, or resumes one."""

import random
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from fuzzproto.api.file_hashes import command_hashes, input_hashes
from fuzzproto.api.grammars import grammar_text
from fuzzproto.api.inputs import InputOptions
from fuzzproto.api.progress import Progress
from fuzzproto.api.run_recorder import RunRecorder
from fuzzproto.api.runs import JOBS, earlier_run, load_baseline, plan_of
from fuzzproto.api.seeds import load_seeds
from fuzzproto.api.targets import config_for_run, for_several_jobs, target_config
from fuzzproto.config.settings import Settings
from fuzzproto.config.values import FeedbackKind
from fuzzproto.engine.jobs.fuzz import FuzzJob, ResumeState
from fuzzproto.engine.messages import Started
from fuzzproto.errors import JobError, Remark
from fuzzproto.mutate.plan import PlanSettings
from fuzzproto.parallel.coordinator import Coordinator
from fuzzproto.parallel.interrupts import caught_interrupts
from fuzzproto.parallel.local import LocalBackend
from fuzzproto.parallel.team import ShardedTeam
from fuzzproto.session.model import Side
from fuzzproto.session.text import harmless
from fuzzproto.store.folder import check_unused, holds_run
from fuzzproto.store.reader import read_corpus
from fuzzproto.store.records import Ending, Run
from fuzzproto.store.setup import RunSetup
from fuzzproto.store.writer import RunWriter, create_run, reopen_run
from fuzzproto.triage.baseline import BaselineEntry
from fuzzproto.version import VERSION

_PLAN_OPTIONS = {"strategies": "strategy", "weights": "weight", "fixed_cases": "fixed"}


@dataclass(frozen=True)
class FuzzRequest:
    inputs: Sequence[str]
    side: Side  # the one that we play
    settings: Settings

    @property
    def folder(self) -> Path | None:
        return Path(self.settings.out) if self.settings.out else None

    @cached_property
    def baseline(self) -> Sequence[BaselineEntry]:
        return load_baseline(self.settings.baseline)

    @property
    def worker_settings(self) -> Settings:
        """A client's run always keeps transcripts, since nothing else shows what the client asked for."""
        settings = for_several_jobs(self.settings) if self.settings.jobs > 1 else self.settings
        return replace(settings, transcripts=True) if self.side is Side.SERVER else settings


def fuzz(request: FuzzRequest, progress: Progress) -> Run:
    folder, settings = request.folder, request.settings
    if settings.resume and not folder:
        raise JobError("--resume needs the run's folder; add --out RUN")
    with ExitStack() as stack:
        writer = stack.enter_context(reopen_run(folder)) if folder and settings.resume and holds_run(folder) else None
        job = resumed_job(request, writer.run, progress) if writer else new_job(request, progress)
        interrupts = stack.enter_context(caught_interrupts())
        backend = stack.enter_context(LocalBackend())
        coordinator = Coordinator(backend, ShardedTeam(job, settings.jobs), interrupts, progress.note)
        start = coordinator.start(progress.waiting)
        # Only now, so that a run that cannot start leaves no folder.
        writer = writer or stack.enter_context(create_run(new_run(request, job, start)))
        return record_run(coordinator, start, writer, request.baseline, progress)


def record_run(
    coordinator: Coordinator, start: Started, writer: RunWriter, baseline: Sequence[BaselineEntry], progress: Progress
) -> Run:
    """Lets the workers run to their end, and keeps the run's folder up to date meanwhile."""
    run = writer.run
    if start.digest != run.setup.digest:
        progress.note(f"release {run.setup.release} made other cases, so some may be tried again")
    if run.ended:
        writer.end(None)
    recorder = RunRecorder(writer, baseline, progress.found, progress.tick)
    recorder.catch_up()
    progress.started(run, start)
    try:
        writer.end(coordinator.run(start, recorder))
    finally:
        recorder.write_page(live=False)
    return run


def check_finished(run: Run) -> None:
    if run.ended is Ending.PLUGIN_FAILED:
        raise JobError(f"the plugin failed as shown above; {run.folder} is intact, so fix it and go on with --resume")
    if run.ended is Ending.DISK_FULL:
        raise JobError(f"the disk is full; {run.folder} is intact, so free some space and go on with --resume")
    if run.ended is Ending.TIME and run.side is Side.SERVER and not run.setup.command and not run.cases:
        raise JobError(f"no client came to {run.setup.target} with a request that a case fits; point yours at it")
    if run.ended is Ending.TARGET_LOST and not run.findings:
        raise JobError("the target failed and did not come back to confirm it; restart it, and run 'fuzzproto triage'")


def new_job(request: FuzzRequest, progress: Progress) -> FuzzJob:
    settings, baseline, chosen = request.worker_settings, request.baseline, _chosen_plan(request.settings)
    if not request.inputs:
        raise JobError(f"{request.folder} holds no run to resume; give an INPUT to start one")
    if request.folder:
        check_unused(request.folder)
    options = InputOptions.of(settings, request.side)
    source = earlier_run(request.inputs, options)
    plan = PlanSettings(seed=random.randrange(1_000_000))
    warnings: list[str] = []

    def warn(text: str) -> None:
        if not isinstance(text, Remark):
            warnings.append(text)
        progress.note(text)

    if source:
        sessions, model = source.sessions, source.setup.model
        plan = replace(plan, grammar=source.setup.grammar, added=source.setup.plugin_heuristics)
    else:
        sessions, model, grammar = load_seeds(request.inputs, options, warn)
        plan = replace(plan, grammar=grammar)
    plan = replace(plan, **chosen)
    if not plan.grammar and settings.strategy == ("grammar",):
        raise JobError("--strategy grammar needs the grammar; add --grammar FILE")
    # Whoever names the strategies wants no other cases.
    feedback = settings.feedback or (FeedbackKind.NONE if settings.strategy else FeedbackKind.AUTO)
    if source and feedback is FeedbackKind.NONE:
        progress.note(f"with no feedback, only the sessions of {source.folder} are used, and not its corpus")
    target = target_config(replace(settings, feedback=feedback), sessions, request.side, model)
    job = FuzzJob(sessions, target, plan, baseline, input_warnings=warnings)
    return replace(job, revise=False, inherited=read_corpus(Path(source.folder))) if source else job


def resumed_job(request: FuzzRequest, run: Run, progress: Progress) -> FuzzJob:
    settings, baseline = request.worker_settings, request.baseline
    _check_same_run(request, run)
    if settings.cases and run.cases >= settings.cases:
        progress.note(f"{run.folder} has played {run.cases:,} cases already, and --cases counts the whole run")
    target = config_for_run(
        run, replace(settings.with_stored(run.setup.settings), feedback=FeedbackKind(run.setup.feedback))
    )
    corpus = read_corpus(Path(run.folder))
    findings = list(run.failures.values())
    resume = ResumeState(
        run.next_case, run.cases, run.seconds, findings, run.planned, corpus, run.setup.largest_message
    )
    return FuzzJob(run.sessions, target, plan_of(run), baseline, revise=False, resume=resume)


def new_run(request: FuzzRequest, job: FuzzJob, start: Started) -> Run:
    target = job.target.adopting(start.alternative)
    plan, settings = job.plan, target.settings
    fixed_cases, _ = plan.fixed_cases or (None, "")
    setup = RunSetup(
        started=datetime.now().astimezone().isoformat(timespec="seconds"),
        release=VERSION,
        inputs=list(request.inputs),
        target=start.target,
        datagrams=job.target.transport.datagrams,
        side=job.target.side.value,
        model=job.target.model,
        command=start.command,
        options=settings.repro_arguments(),
        feedback=start.feedback.value,
        input_hashes=input_hashes(request.inputs, settings),
        command_hashes=command_hashes(start.command),
        given=request.settings.given(),
        seed=plan.seed,
        strategies=list(plan.strategies),
        weights=dict(plan.weights),
        sizes=(plan.sizes.start, plan.sizes[-1], plan.sizes.step),
        fixed_cases=None if fixed_cases is None else fixed_cases.decode(),
        grammar=plan.grammar,
        plugin_heuristics={
            name: {key: list(values) for key, values in by_key.items()}
            for name, by_key in start.plugin_heuristics.items()
        },
        largest_message=target.transport.largest_message,
        digest=start.digest,
        legs=[(session + 1, leg + 1) for session, leg in start.legs],
        heuristics=start.heuristics,
        rules=start.rules,
        settings=settings.stored(),
    )
    return Run(
        str(request.folder or dated_folder()), setup, start.sessions, warnings=list(map(harmless, job.input_warnings))
    )


def dated_folder() -> Path:
    name = time.strftime("run-%Y%m%d-%H%M%S")
    candidates = (Path(name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in candidates if not folder.exists())


def _chosen_plan(settings: Settings) -> dict[str, Any]:
    """Those fields of PlanSettings that the user has chosen."""
    if "fixed" in settings.strategy and not settings.fixed:
        raise JobError("--strategy fixed needs the cases; add --fixed FILE")
    chosen: dict[str, Any] = {
        "seed": settings.seed,
        "strategies": (*settings.strategy, "fixed") if settings.strategy else None,
        "weights": dict(settings.weight) or None,
        "sizes": settings.sizes,
    }
    if settings.fixed == "-":
        chosen["fixed_cases"] = sys.stdin.buffer.read(), "standard input"
    elif settings.fixed:
        chosen["fixed_cases"] = Path(settings.fixed).read_bytes(), settings.fixed
    return {name: value for name, value in chosen.items() if value is not None}


def _check_same_run(request: FuzzRequest, run: Run) -> None:
    settings, setup, plan = request.settings, run.setup, plan_of(run)
    if run.side is not request.side:
        raise JobError(f"{run.folder} is a run of '{JOBS[run.side]}'; resume it with that command")
    chosen = replace(plan, **_chosen_plan(settings))
    differing = [
        name for name in ("seed", "strategies", "weights", "sizes") if getattr(chosen, name) != getattr(plan, name)
    ]
    if chosen.fixed_cases and (not plan.fixed_cases or chosen.fixed_cases[0] != plan.fixed_cases[0]):  # by content
        differing.append("fixed_cases")
    if settings.grammar:
        text, _, _ = grammar_text(settings.grammar, InputOptions.of(settings, request.side).extensions)
        if text not in (plan.grammar or ()):
            differing.append("grammar")
    if differing:
        option = _PLAN_OPTIONS.get(differing[0], differing[0])
        raise JobError(f"{run.folder} was started with another --{option}; leave that out, or start a new run")
    if request.inputs and [Path(name).name for name in request.inputs] != [Path(name).name for name in setup.inputs]:
        raise JobError(
            f"{run.folder} was started from {', '.join(setup.inputs)}; leave the input out, or start a new run"
        )
    if settings.feedback not in (None, FeedbackKind.AUTO, setup.feedback):
        raise JobError(
            f"{run.folder} was started with --feedback {setup.feedback}; leave that out, or give the folder as the "
            "INPUT of a new run"
        )
