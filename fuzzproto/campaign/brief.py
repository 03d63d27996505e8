"""Checks an experiment before anything starts, and makes the jobs for one of its trials."""

import json
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from random import Random

from fuzzproto.api.fuzzing import FuzzRequest, Progress, new_job, resumed_job
from fuzzproto.api.guidance import check_solvable
from fuzzproto.campaign.engines import Afl, Radamsa
from fuzzproto.campaign.file import Campaign, Experiment, Member
from fuzzproto.campaign.jobs import EngineJob, Parcel
from fuzzproto.campaign.passes import BRANCHES
from fuzzproto.engine.fuzz import FuzzJob
from fuzzproto.engine.limits import Earlier, Limits
from fuzzproto.errors import JobError
from fuzzproto.session.model import Side
from fuzzproto.store.campaign import Trial
from fuzzproto.store.records import Run


@dataclass(frozen=True, slots=True)
class Brief:
    experiment: Experiment
    request: FuzzRequest
    parcel: Parcel
    repeat: int = 1

    @property
    def job(self) -> FuzzJob:
        return self.parcel.job

    @property
    def trial(self) -> Trial:
        names = json.dumps([member.name for member in self.experiment.members])
        return Trial(self.experiment.name, self.repeat, self.experiment.policy, names)

    @property
    def needs_analyst(self) -> bool:
        return any(BRANCHES in chain for chain in self.experiment.passes)

    def shown(self, command: list[str]) -> list[str]:
        """So that it runs from any folder."""
        program, home = command[0], self.parcel.home
        return [str(home / program) if "/" in program and home != Path.cwd() else program, *command[1:]]

    def with_job(self, job: FuzzJob) -> "Brief":
        return replace(self, parcel=replace(self.parcel, job=job))

    def for_trial(self, repeat: int, folder: Path) -> "Brief":
        job = replace(self.job, plan=replace(self.job.plan, seed=self.job.plan.seed + repeat - 1))
        return replace(self.with_job(job), request=replace(self.request, folder=folder), repeat=repeat)

    def resuming(self, run: Run, progress: Progress) -> "Brief":
        if not run.trial_stats:
            raise JobError(f"{run.folder} is not a campaign's run; choose another --out")
        ours, theirs = self.trial._asdict(), run.trial_stats.trial._asdict()
        ours["inputs"], theirs["inputs"] = (_names(each.inputs) for each in (self.experiment, run.setup))
        for key in ours:
            if ours[key] != theirs[key]:
                raise JobError(f"{run.folder} was started with {key} {theirs[key]}; keep that, or choose another --out")
        return self.with_job(resumed_job(replace(self.request, plan={}), run, progress))

    def job_of(self, member: Member, seconds: float, earlier: Earlier, occasion: int) -> EngineJob:
        """An engine that is started again does not make the same choices again."""
        seed = Random(f"{self.job.plan.seed} {member.name} {occasion}").getrandbits(48)
        job = replace(self.job, limits=Limits(seconds), earlier=earlier)
        return EngineJob(replace(self.parcel, job=job), member.kind, member.settings, seed)


def _names(paths: Sequence[str]) -> str:
    return ", ".join(Path(path).name for path in paths)


def brief_for(experiment: Experiment, campaign: Campaign, progress: Progress, seed: int) -> Brief:
    """The `seed` is for an experiment that names none."""
    request = FuzzRequest(
        experiment.inputs,
        experiment.target,
        Limits(experiment.seconds),
        experiment.choice,
        plan={"seed": seed if experiment.seed is None else experiment.seed},
        transcripts=experiment.choice.side is Side.SERVER,
        feedback=experiment.feedback,
    )
    job = new_job(request, progress)
    if job.target.endpoint.scheme == "unix":
        raise JobError("every engine's target would use the same unix socket; use a TCP or UDP port")
    files = {name: Path(name).read_bytes() for name in job.target.extensions.given if Path(name).is_file()}
    brief = Brief(experiment, request, Parcel(job, files, campaign.home.resolve()))
    if brief.needs_analyst or any(member.engine.solves for member in experiment.members):
        check_solvable(job.target, "the solver")
    for member in experiment.members:
        if member.engine.strategies == ("grammar",) and not job.plan.grammar:
            raise JobError(f"the engine {member.kind} needs a grammar; add 'grammar: FILE'")
    if not campaign.cluster:
        _check_programs(experiment, campaign.home)
    return brief


def _check_programs(experiment: Experiment, home: Path) -> None:
    programs = [experiment.target.command[0]]
    for member in experiment.members:
        programs += shlex.split(member.settings.get("harness", ""))[:1] + ["afl-fuzz"] * (member.engine is Afl)
        if member.engine is Radamsa and not find_spec("pyradamsa"):
            raise JobError("the engine radamsa needs pyradamsa; install it with: pip install pyradamsa")
    for program in programs:
        if not shutil.which(str(home.absolute() / program) if "/" in program else program):
            raise JobError(
                f"cannot find the program '{program}', or it is not executable; "
                "a path needs a slash, and counts from the campaign file's folder"
            )
