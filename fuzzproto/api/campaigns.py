"""Runs a campaign's trials one after the other, each into a run folder of its own."""

import json
import random
import shlex
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from fuzzproto.api.fuzzing import FuzzRequest, dated_folder, new_job, new_run, record_run, resumed_job
from fuzzproto.api.progress import Progress
from fuzzproto.api.targets import check_solvable
from fuzzproto.config.settings import Settings
from fuzzproto.engine.jobs.fuzz import FuzzJob
from fuzzproto.errors import JobError
from fuzzproto.parallel.campaign.engines import Afl, Radamsa
from fuzzproto.parallel.campaign.file import Campaign, Experiment, read_campaign
from fuzzproto.parallel.campaign.jobs import JobBundle
from fuzzproto.parallel.campaign.team import CampaignTeam
from fuzzproto.parallel.cluster import connected
from fuzzproto.parallel.coordinator import Coordinator
from fuzzproto.parallel.dask_backend import DaskBackend
from fuzzproto.parallel.interrupts import Interrupts, caught_interrupts
from fuzzproto.store.campaign import Trial
from fuzzproto.store.folder import check_unused, holds_run, trial_folders
from fuzzproto.store.reader import read_run
from fuzzproto.store.records import Ending, Run
from fuzzproto.store.writer import create_run, reopen_run

ProgressFor = Callable[[Settings], AbstractContextManager[Progress]]


@dataclass(frozen=True, slots=True)
class TrialConfig:
    experiment: Experiment
    job: FuzzJob
    folder: Path
    repeat: int

    @property
    def trial(self) -> Trial:
        names = json.dumps([instance.name for instance in self.experiment.engines])
        return Trial(self.experiment.name, self.repeat, self.experiment.policy, names)

    @property
    def request(self) -> FuzzRequest:
        """Its seed is the job's."""
        experiment = self.experiment
        settings = replace(experiment.settings, seed=None, out=str(self.folder))
        return FuzzRequest(experiment.inputs, experiment.side, settings)


def run_campaign(
    path: Path, out: Path | None, resume: bool, progress_for: ProgressFor, tell: Callable[[str], None]
) -> Path:
    """Returns its folder. With a single trial, that is the run's own."""
    if not (find_spec("distributed") and find_spec("scipy")):
        raise JobError("campaigns need Dask and SciPy; install them with: pip install 'fuzzproto[campaign]'")
    if resume and not out:
        raise JobError("--resume needs the campaign's folder; add --out RUN")
    campaign, out = read_campaign(path), out or dated_folder()
    with progress_for(Settings()) as progress:
        seed = _seed_of(out)
        jobs = [checked_job(experiment, campaign, progress, seed) for experiment in campaign.experiments]
    trials = _trials(campaign.experiments, jobs, out)
    _check_folders(out, len(trials), resume)
    most = max(len(experiment.engines) for experiment in campaign.experiments)
    with connected(campaign.cluster, most) as client, caught_interrupts() as interrupts:
        for number, config in enumerate(trials, 1):
            if len(trials) > 1:
                tell(f"Trial {number} of {len(trials)}: {config.experiment.name}, repeat {config.repeat}.")
            with DaskBackend(client) as backend:
                if not backend.hosts:
                    tell("Waiting for the cluster's first worker.")
                _run_trial(config, campaign.home.resolve(), backend, progress_for, interrupts)
            if interrupts.count:
                break
    return out


def checked_job(experiment: Experiment, campaign: Campaign, progress: Progress, seed: int) -> FuzzJob:
    """Refuses an experiment that cannot work, before anything starts. The `seed` is for one that names none."""
    settings = experiment.settings
    settings = settings if settings.seed is not None else replace(settings, seed=seed)
    job = new_job(FuzzRequest(experiment.inputs, experiment.side, settings), progress)
    if job.target.transport.is_shared_by_copies:
        raise JobError(f"every engine's target would use the same {job.target.transport}; use a TCP or UDP port")
    if experiment.analyzes_branches or any(instance.engine.solves for instance in experiment.engines):
        check_solvable(job.target, "the solver")
    for instance in experiment.engines:
        if instance.engine.strategies == ("grammar",) and not job.plan.grammar:
            raise JobError(f"the engine {instance.kind} needs a grammar; add 'grammar: FILE'")
    if not campaign.cluster:
        _check_programs(experiment, campaign.home)
    return job


def _check_programs(experiment: Experiment, home: Path) -> None:
    programs = [experiment.settings.command[0]]
    for instance in experiment.engines:
        programs += shlex.split(instance.settings.get("harness", ""))[:1]
        if instance.engine is Afl:
            programs.append("afl-fuzz")
        if instance.engine is Radamsa and not find_spec("pyradamsa"):
            raise JobError("the engine radamsa needs pyradamsa; install it with: pip install pyradamsa")
    for program in programs:
        if not shutil.which(str(home.absolute() / program) if "/" in program else program):
            raise JobError(
                f"cannot find the program '{program}', or it is not executable; "
                "a path needs a slash, and counts from the campaign file's folder"
            )


def _check_folders(out: Path, trials: int, resume: bool) -> None:
    for folder in (out, *trial_folders(out)):
        if holds_run(folder) and (folder == out) != (trials == 1):
            raise JobError(
                f"{out} holds {'one run' if folder == out else 'several runs'} already; choose another --out"
            )
        if not (resume and holds_run(folder)):
            check_unused(folder)


def _seed_of(out: Path) -> int:
    """That of the first repeat, if the campaign has begun."""
    for run in map(read_run, trial_folders(out)):
        if run.trial_stats:
            return run.setup.seed - run.trial_stats.trial.repeat + 1
    return random.randrange(1_000_000)


def _trials(experiments: Sequence[Experiment], jobs: Sequence[FuzzJob], out: Path) -> list[TrialConfig]:
    """The experiments take turns, so that a slow hour of the machines falls on all alike."""
    trials = [
        TrialConfig(
            experiment,
            replace(job, plan=replace(job.plan, seed=job.plan.seed + repeat - 1)),
            out / f"{experiment.name}-{repeat}",
            repeat,
        )
        for experiment, job in zip(experiments, jobs, strict=True)
        for repeat in range(1, experiment.repeats + 1)
    ]
    return sorted(trials, key=lambda each: each.repeat) if len(trials) > 1 else [replace(trials[0], folder=out)]


def _run_trial(
    config: TrialConfig, home: Path, backend: DaskBackend, progress_for: ProgressFor, interrupts: Interrupts
) -> None:
    folder, request, job = config.folder, config.request, config.job
    before = read_run(folder) if holds_run(folder) else None
    left = config.experiment.seconds - (before.seconds if before else 0)
    with ExitStack() as stack:
        progress = stack.enter_context(progress_for(Settings(time=left)))
        if before:
            _check_same_trial(config, before)
            job = resumed_job(request, before, progress)
            if before.ended is Ending.EXHAUSTED or left <= 0 or (before.ended is Ending.TIME and left < 1):
                return
        writer = stack.enter_context(reopen_run(folder)) if before else None
        plugins = {name: Path(name).read_bytes() for name in job.target.extensions.given if Path(name).is_file()}
        team = CampaignTeam(config.experiment, JobBundle(job, plugins, home))
        coordinator = Coordinator(backend, team, interrupts, progress.note)
        start = coordinator.start(progress.waiting)
        start = start._replace(command=_from_any_folder(start.command, home), cases=None)
        writer = writer or stack.enter_context(create_run(new_run(request, job, start), config.trial))
        if record_run(coordinator, start, writer, (), progress).ended is Ending.DISK_FULL:
            raise JobError(f"the disk is full; {folder} is intact, so free some space and go on with --resume")


def _check_same_trial(config: TrialConfig, run: Run) -> None:
    if not run.trial_stats:
        raise JobError(f"{run.folder} is not a campaign's run; choose another --out")
    ours = config.trial._asdict() | {"inputs": _file_names(config.experiment.inputs)}
    theirs = run.trial_stats.trial._asdict() | {"inputs": _file_names(run.setup.inputs)}
    for key in ours:
        if ours[key] != theirs[key]:
            raise JobError(f"{run.folder} was started with {key} {theirs[key]}; keep that, or choose another --out")


def _file_names(paths: Sequence[str]) -> str:
    return ", ".join(Path(path).name for path in paths)


def _from_any_folder(command: Sequence[str], home: Path) -> list[str]:
    """The command as reports show it."""
    program, *arguments = command
    return [str(home / program) if "/" in program and home != Path.cwd() else program, *arguments]
