"""Runs a campaign's trials one after the other, each into a run folder of its own."""

import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from fuzzproto.api.fuzzing import Progress, begin, dated_folder, new_run
from fuzzproto.campaign.brief import Brief, brief_for
from fuzzproto.campaign.cluster import connected
from fuzzproto.campaign.crew import Crew, Lost
from fuzzproto.campaign.file import read_campaign
from fuzzproto.campaign.jobs import Standby, without_copies
from fuzzproto.campaign.manager import TICK, Manager
from fuzzproto.campaign.seat import Left
from fuzzproto.engine.fuzz import Started
from fuzzproto.engine.limits import Earlier, Limits
from fuzzproto.engine.worker import Note
from fuzzproto.errors import Interrupted, JobError
from fuzzproto.store.folder import check_unused, holds_run, trial_folders
from fuzzproto.store.reader import read_run
from fuzzproto.store.records import Ending, Run
from fuzzproto.store.writer import create_run, reopen_run

Watcher = Callable[[Limits], AbstractContextManager[Progress]]


class _Interrupts:
    def __init__(self) -> None:
        self.count = self._told = 0

    def on_signal(self, *_: object) -> None:
        self.count += 1

    def is_new(self) -> bool:
        before, self._told = self._told, self.count
        return self._told > before


def run_campaign(path: Path, out: Path | None, resume: bool, watch: Watcher, tell: Callable[[str], None]) -> Path:
    """Returns its folder. With a single trial, that is the run's own."""
    if not (find_spec("distributed") and find_spec("scipy")):
        raise JobError("campaigns need Dask and SciPy; install them with: pip install 'fuzzproto[campaign]'")
    if resume and not out:
        raise JobError("--resume needs the campaign's folder; add --out RUN")
    campaign, out = read_campaign(path), out or dated_folder()
    with watch(Limits()) as progress:
        seed = _seed_of(out)
        trials = _trials([brief_for(each, campaign, progress, seed) for each in campaign.experiments], out)
    for folder in (out, *trial_folders(out)):
        if holds_run(folder) and (folder == out) != (len(trials) == 1):
            raise JobError(
                f"{out} holds {'one run' if folder == out else 'several runs'} already; choose another --out"
            )
        if not (resume and holds_run(folder)):
            check_unused(folder)
    most = max(len(brief.experiment.members) for brief in trials)
    with connected(campaign.cluster, most) as client, _noting_interrupts() as interrupts:
        for number, brief in enumerate(trials, 1):
            if len(trials) > 1:
                tell(f"Trial {number} of {len(trials)}: {brief.experiment.name}, repeat {brief.repeat}.")
            crew = Crew(client)
            if not crew.workers:
                tell("Waiting for the cluster's first worker.")
            try:
                _run_trial(brief, crew, watch, interrupts)
            finally:
                crew.dismiss()
            if interrupts.count:
                break
    return out


def _seed_of(out: Path) -> int:
    """That of the first repeat, if the campaign has begun."""
    for run in map(read_run, trial_folders(out)):
        if run.trial_stats:
            return run.setup.seed - run.trial_stats.trial.repeat + 1
    return random.randrange(1_000_000)


def _trials(briefs: list[Brief], out: Path) -> list[Brief]:
    """The experiments take turns, so that a slow hour of the machines falls on all alike."""
    order = sorted((repeat, at) for at, brief in enumerate(briefs) for repeat in range(1, brief.experiment.repeats + 1))
    return [
        briefs[at].for_trial(repeat, out / f"{briefs[at].experiment.name}-{repeat}" if len(order) > 1 else out)
        for repeat, at in order
    ]


def _run_trial(brief: Brief, crew: Crew, watch: Watcher, interrupts: _Interrupts) -> None:
    folder = brief.request.folder
    assert folder
    before = read_run(folder) if holds_run(folder) else None
    left = brief.experiment.seconds - (before.seconds if before else 0)
    with ExitStack() as stack:
        progress = stack.enter_context(watch(Limits(left)))
        brief = brief.resuming(before, progress) if before else brief
        if before and _is_done(before, left):
            return
        writer = stack.enter_context(reopen_run(folder)) if before else None
        start, early = _first_engine(brief, crew, left, progress, interrupts)
        start = start._replace(command=brief.shown(start.command))
        writer = writer or stack.enter_context(create_run(new_run(brief.request, brief.job, start), brief.trial))
        scribe = begin(writer, brief.request, progress)
        progress.started(scribe.run, start._replace(cases=None))
        plan = replace(brief.job.plan, added=start.added)
        settled = brief.with_job(replace(brief.job, sessions=start.sessions, plan=plan, revise=False, inherited=()))
        try:
            writer.end(Manager(settled, crew, scribe, progress).run(early, interrupts.is_new))
        finally:
            scribe.write_page(live=False)
        if writer.run.ended is Ending.DISK_FULL:
            raise JobError(f"the disk is full; {folder} is intact, so free some space and go on with --resume")


def _is_done(run: Run, left: float) -> bool:
    return run.ended is Ending.EXHAUSTED or left <= 0 or (run.ended is Ending.TIME and left < 1)


def _first_engine(
    brief: Brief, crew: Crew, seconds: float, progress: Progress, interrupts: _Interrupts
) -> tuple[Started, list[tuple[str, object]]]:
    """It gets to know the target for all. Also returns the events so far."""
    member, events = brief.experiment.members[0], list[tuple[str, object]]()
    job = brief.job_of(member, seconds, Earlier(), occasion=brief.job.earlier.next_case)
    crew.hire(member.name, job)
    for other in brief.experiment.members[1:]:
        crew.hire(other.name, Standby())
    while not interrupts.count:
        time.sleep(TICK)
        news = list(crew.events())
        if start := next((event for _, event in news if isinstance(event, Started)), None):
            return start, events + news
        for name, event in news:
            if isinstance(event, Note):
                progress.note(event.text)
            elif isinstance(event, Left | Lost):
                raise JobError(f"the engine {name} could not start: {without_copies(event[0])}")
            else:
                events.append((name, event))
    raise Interrupted("interrupted before the trial began")


@contextmanager
def _noting_interrupts() -> Iterator[_Interrupts]:
    interrupts = _Interrupts()
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, interrupts.on_signal))
        yield interrupts
