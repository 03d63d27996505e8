"""The team of one trial: leases the plan to its engines, shares their cases by the policy, and logs what they do."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

from fuzzproto.engine.jobs.fuzz import ResumeState
from fuzzproto.engine.messages import Ended, SharedCases, Started
from fuzzproto.engine.worker import Job, Note
from fuzzproto.errors import JobError
from fuzzproto.extend.campaign import KeptCase, Pass, Policy
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.plan import Plan
from fuzzproto.mutate.sites import Seeds
from fuzzproto.parallel.backend import Exited, Placed
from fuzzproto.parallel.campaign.engines import gives_messages, learns
from fuzzproto.parallel.campaign.file import Experiment
from fuzzproto.parallel.campaign.jobs import BranchAnalysisJob, DependentBranches, EngineJob, JobBundle, without_copies
from fuzzproto.parallel.campaign.leases import WorkLeases
from fuzzproto.parallel.campaign.passes import PASSES, PassChains
from fuzzproto.parallel.campaign.policies import POLICIES
from fuzzproto.parallel.campaign.shared_corpus import SharedCorpus
from fuzzproto.parallel.team import Team
from fuzzproto.session.render import flattened_legs
from fuzzproto.store.campaign import EngineEvent, EventKind, LeaseRow, Row, WorkRow
from fuzzproto.store.reader import read_campaign_rows
from fuzzproto.store.records import Ending, StatsUpdate
from fuzzproto.store.writer import RunWriter

_BRANCH_ANALYSIS = "(analyst)"  # its name in the log
_PROBATION = 30.0  # seconds; an engine that fails sooner is set up wrongly, and would only fail again
_MOST_LOSSES = 5  # in a row, without a case played
_LEAST_SECONDS = 0.05


class CampaignTeam(Team):
    def __init__(self, experiment: Experiment, bundle: JobBundle, now: Callable[[], float] = time.monotonic) -> None:
        self._experiment, self._bundle, self._now = experiment, bundle, now
        self._engines = {instance.name: instance for instance in experiment.engines}
        self.helpers = [_BRANCH_ANALYSIS] if experiment.analyzes_branches else []
        self.names = [*self._engines, *self.helpers]
        self._mail: list[tuple[str, object]] = []
        self._last_updates: dict[str, float] = {}  # by each engine's own clock
        self._losses: Counter[str] = Counter()
        self._last_notes: dict[str, str] = {}

    def first_job(self) -> Job:
        resume = self._bundle.job.resume
        own = ResumeState(resume.next_case, findings=resume.findings)
        return self._engine_job(self.names[0], self._experiment.seconds - resume.seconds, own)

    def begin(self, start: Started, writer: RunWriter) -> None:
        self._writer, run = writer, writer.run
        self._bundle = replace(self._bundle, job=self._bundle.job.settled(start))
        self._began = self._now() - run.seconds
        self._started_at = dict.fromkeys(self.names, self._seconds)
        seeds = Seeds(run.sessions, run.side, run.setup.datagrams, run.setup.largest_message)
        rows = read_campaign_rows(Path(run.folder))
        played = (row for row in rows if isinstance(row, LeaseRow))
        self._leases = WorkLeases(Plan(seeds, self._bundle.job.plan).sizes, played)
        extensions = self._bundle.job.target.extensions
        policy = (POLICIES | extensions.own(Policy))[self._experiment.policy]()
        learners = [name for name, instance in self._engines.items() if learns(instance.engine)]
        index = MutationIndex(seeds, flattened_legs(run.sessions))
        self._corpus = SharedCorpus(policy, learners, index)
        self._corpus.restore(rows, self._seconds)
        self._passes = PassChains(self._experiment.passes, PASSES | extensions.own(Pass), self._ask_for_branches)
        self._mail.append((self.names[0], SharedCases(self._corpus.corpus_of(self.names[0]))))

    def job_for(self, name: str, is_restart: bool) -> Job:
        """An engine that is started again takes over the findings that are not reduced yet."""
        self._started_at[name] = self._seconds
        if name == _BRANCH_ANALYSIS:
            self._mail.append((name, SharedCases([self._corpus.cases[key] for key in self._passes.waiting])))
            return BranchAnalysisJob(self._bundle)
        run = self._writer.run
        findings = run.findings if is_restart else ()
        resume = ResumeState(run.next_case, findings=findings, corpus=self._corpus.corpus_of(name))
        return self._engine_job(name, self._experiment.seconds - self._seconds, resume)

    def on_stats(self, name: str, update: StatsUpdate) -> StatsUpdate:
        seconds, new_cases = self._seconds, []
        for coverage in update.discoveries.coverage:
            kept, rows = self._corpus.add(name, coverage, seconds)
            self._log(rows)
            if kept:
                self._log(self._passes.run(kept))
                new_cases.append(self._corpus.cases[kept.id])
        took, self._last_updates[name] = update.seconds - self._last_updates.get(name, 0), update.seconds
        self._log(self._leases.played(name, update.from_plan, took))
        if update.outcomes:
            self._losses[name] = 0
            self._log([WorkRow(name, update.first + 1, update.tallies.total())])
        return update._replace(
            seconds=seconds,
            planned=0,
            discoveries=update.discoveries._replace(kept=new_cases),
            feedback=update.feedback._replace(reached=len(self._corpus.reached)),
        )

    def on_event(self, name: str, event: object) -> None:
        match event:
            case DependentBranches(kept, branches):
                self._log(self._passes.answered(kept, branches))
            case Note(text):
                self._last_notes[name] = without_copies(text)
                self._log_event(name, EventKind.NOTE, without_copies(text))
            case Placed(host):
                self._log_event(name, EventKind.PLACED, host)
            case Started():
                self._log_event(name, EventKind.STARTED, event.feedback)
            case Ended(reason):
                self._log_event(name, EventKind.ENDED, reason)
                if reason is Ending.TIME:  # by its own clock, a moment before ours
                    self._end(reason)

    def on_exit(self, name: str, event: Exited) -> bool:
        self._leases.take_back(name)
        self._last_updates.pop(name, None)
        if self.is_over:
            return False
        problem = without_copies(event.problem) or self._last_notes.get(name, "it has ended")
        self._log_event(name, EventKind.LOST, problem)
        if not event.is_lost and self._seconds < self._started_at[name] + _PROBATION:
            raise JobError(f"the engine {name} has failed: {problem}")
        self._losses[name] += 1
        if self._losses[name] >= _MOST_LOSSES:
            raise JobError(f"the engine {name} keeps being lost: {problem}; fix that, and go on with --resume")
        return True

    def take_mail(self, running: Collection[str]) -> Iterable[tuple[str, object]]:
        if self._seconds >= self._experiment.seconds:
            self._end(Ending.TIME)
        elif self._is_exhausted():
            self._end(Ending.EXHAUSTED)
        mail, self._mail = self._mail, []
        return mail if self.is_over else [*mail, *self._dispatches(), *self._new_leases(running)]

    def on_interrupt(self) -> None:
        self._end(Ending.INTERRUPTED)

    def run_seconds(self, worker_seconds: float) -> float:
        return self._seconds

    def describe(self, name: str, text: str) -> str:
        return f"{name}: {without_copies(text)}"

    def start_error(self, name: str, problem: str) -> JobError:
        return JobError(f"the engine {name} could not start: {without_copies(problem)}")

    @property
    def _seconds(self) -> float:
        return min(self._now() - self._began, max(self._writer.run.seconds, self._experiment.seconds))

    def _engine_job(self, name: str, seconds: float, resume: ResumeState) -> EngineJob:
        """An engine that is started again does not make the same choices again."""
        job, instance = self._bundle.job, self._engines[name]
        seed = Random(f"{job.plan.seed} {name} {resume.next_case}").getrandbits(48)
        job = replace(job, target=job.target.with_settings(time=max(seconds, _LEAST_SECONDS)), resume=resume)
        return EngineJob(replace(self._bundle, job=job), instance.kind, instance.settings, seed)

    def _dispatches(self) -> Iterator[tuple[str, object]]:
        dispatches = list(self._corpus.dispatches(self._seconds))
        self._log(dispatches)
        for name in {each.engine for each in dispatches}:
            yield name, SharedCases([self._corpus.cases[each.kept] for each in dispatches if each.engine == name])

    def _new_leases(self, running: Collection[str]) -> Iterator[tuple[str, object]]:
        for name, instance in self._engines.items():
            for lease in self._leases.top_up(name, instance.engine.strategies) if name in running else ():
                yield name, lease

    def _ask_for_branches(self, case: KeptCase) -> None:
        self._mail.append((_BRANCH_ANALYSIS, SharedCases([self._corpus.cases[case.id]])))

    def _is_exhausted(self) -> bool:
        engines = [instance.engine for instance in self._engines.values()]
        is_endless = any(engine.breeds or engine.solves or gives_messages(engine) for engine in engines)
        return not is_endless and self._leases.is_spent(name for engine in engines for name in engine.strategies)

    def _end(self, reason: Ending) -> None:
        if not self.is_over:
            self.is_over, self.ending = True, reason

    def _log_event(self, name: str, kind: EventKind, detail: str) -> None:
        self._log([EngineEvent(self._seconds, name, kind, detail)])

    def _log(self, rows: Iterable[Row]) -> None:
        self._writer.add_rows(list(rows))
