"""Runs one trial: hands out work, logs what comes back, and starts again whatever is lost."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from fuzzproto.api.fuzzing import Progress
from fuzzproto.api.scribe import Scribe
from fuzzproto.campaign.brief import Brief
from fuzzproto.campaign.crew import Crew, Lost, Placed
from fuzzproto.campaign.engines import gives_messages, learns
from fuzzproto.campaign.findings import Findings
from fuzzproto.campaign.jobs import AnalystJob, Dependence, without_copies
from fuzzproto.campaign.passes import PASSES, Chains
from fuzzproto.campaign.policies import POLICIES
from fuzzproto.campaign.pool import Pool
from fuzzproto.campaign.seat import Left
from fuzzproto.campaign.shares import Shares
from fuzzproto.engine.fuzz import Ended, Started
from fuzzproto.engine.limits import Earlier
from fuzzproto.engine.scouts import Alone, Shared
from fuzzproto.engine.worker import Note
from fuzzproto.errors import JobError
from fuzzproto.extend.campaign import KeptCase, Pass, Policy
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.plan import Plan
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.session.render import FlatMessage
from fuzzproto.store.campaign import Event, Row, Share, Work
from fuzzproto.store.reader import read_campaign_rows
from fuzzproto.store.records import Batch, Ending, Finding, Hits, Merged, SolverStats

TICK = 0.05
_ANALYST = "(analyst)"
_PROBATION = 30.0  # seconds; an engine that fails sooner is set up wrongly, and would only fail again
_MOST_LOSSES = 5  # in a row, without a case played


class Manager:
    def __init__(self, brief: Brief, crew: Crew, scribe: Scribe, progress: Progress) -> None:
        self._brief, self._crew, self._scribe, self._progress = brief, crew, scribe, progress
        self._run, experiment, extensions = scribe.run, brief.experiment, brief.job.target.extensions
        self._members = {member.name: member for member in experiment.members}
        self._began = time.monotonic() - self._run.seconds
        seeds, rows = (
            Seeds(self._run.sessions, self._run.side, self._run.setup.datagrams),
            read_campaign_rows(Path(self._run.folder)),
        )
        flat_legs = [[FlatMessage(leg) for leg in session.legs] for session in self._run.sessions]
        self._shares = Shares(Plan(seeds, brief.job.plan).sizes, (row for row in rows if isinstance(row, Share)))
        policy = (POLICIES | extensions.own(Policy))[experiment.policy]()
        learners = [member.name for member in experiment.members if learns(member.engine)]
        self._pool = Pool(policy, learners, MutationIndex(seeds, flat_legs))
        self._pool.restore(rows, self._seconds)
        self._chains = Chains(experiment.passes, PASSES | extensions.own(Pass), self._ask_analyst)
        self._findings = Findings(self._run.failures, flat_legs)
        self._next_case = self._run.next_case
        self._last_batches: dict[str, float] = {}  # by each engine's own clock
        self._losses: Counter[str] = Counter()
        self._hired = dict.fromkeys(self._members, self._seconds)
        self._notes: set[str] = set()
        self._last_notes: dict[str, str] = {}
        self._ending: Ending | None = None

    def run(self, early: Iterable[tuple[str, object]], is_interrupted: Callable[[], bool]) -> Ending:
        """The first engine is running, and the others stand by. `early` are their events so far."""
        first, *others = self._members
        self._crew.post(first, Shared(self._pool.corpus_of(first)))
        for name in (*others, *[_ANALYST] * self._brief.needs_analyst):
            self._hire(name)
        self._attend(early)
        while len(self._crew):
            if is_interrupted() or self._scribe.writer.is_full:
                self._end(Ending.DISK_FULL if self._scribe.writer.is_full else Ending.INTERRUPTED)
                self._crew.stop_all()
            elif self._seconds >= self._brief.experiment.seconds:
                self._end(Ending.TIME)
            elif self._is_exhausted():
                self._end(Ending.EXHAUSTED)
            time.sleep(TICK)
            self._attend(self._crew.events())
        return self._ending or Ending.TARGET_LOST

    @property
    def _seconds(self) -> float:
        return min(time.monotonic() - self._began, max(self._run.seconds, self._brief.experiment.seconds))

    def _attend(self, events: Iterable[tuple[str, object]]) -> None:
        """In one transaction, so that the log is whole wherever a kill comes."""
        with self._scribe.writer.together():
            for name, event in events:
                self._take(name, event)
            dispatches = [] if self._ending else list(self._pool.dispatches(self._seconds))
            self._log(dispatches)
        for name in {each.engine for each in dispatches}:
            self._crew.post(name, Shared([self._pool.cases[each.kept] for each in dispatches if each.engine == name]))
        for name, member in self._members.items():
            for assigned in self._shares.top_up(name, member.engine.strategies) if name in self._crew else ():
                self._crew.post(name, assigned)
        self._progress.tick()

    def _take(self, name: str, event: object) -> None:
        match event:
            case Batch():
                self._add_batch(name, event)
            case Finding() | Hits() | Merged():
                for news in self._findings.take(name, event, self._seconds):
                    self._scribe.take(news)
            case SolverStats():
                self._scribe.take(event)
            case Dependence(kept, branches):
                self._log(self._chains.answered(kept, branches))
            case Note(text):
                self._note(name, text)
            case Placed(worker):
                self._log([Event(self._seconds, name, "placed", worker)])
            case Started():
                self._log([Event(self._seconds, name, "started", event.feedback)])
            case Ended(reason):
                self._log([Event(self._seconds, name, "ended", reason)])
                if reason is Ending.TIME:  # by its own clock, a moment before ours
                    self._end(reason)
            case Lost(problem):
                self._replace(name, problem)
            case Left(problem):
                problem = without_copies(problem) or self._last_notes.get(name, "it has ended")
                if not self._ending and self._seconds < self._hired[name] + _PROBATION:
                    self._log([Event(self._seconds, name, "lost", problem)])
                    raise JobError(f"the engine {name} has failed: {problem}")
                self._replace(name, problem)

    def _add_batch(self, name: str, batch: Batch) -> None:
        seconds, fresh = self._seconds, []
        self._findings.numbered(name, batch.first, self._next_case)
        for gain in batch.learned.gains:
            kept, rows = self._pool.add(name, gain, seconds)
            self._log([*rows, *(self._chains.run(kept) if kept else ())])
            fresh += [self._pool.cases[kept.id]] if kept else []
        took, self._last_batches[name] = batch.seconds - self._last_batches.get(name, 0), batch.seconds
        self._log(self._shares.played(name, batch.from_plan, took))
        if batch.outcomes:
            self._losses[name] = 0
            self._log([Work(name, self._next_case + 1, batch.tallies.total())])
        shift, learned = (
            self._next_case - batch.first,
            batch.learned._replace(kept=fresh, reached=len(self._pool.reached)),
        )
        transcripts = {number + shift: heard for number, heard in batch.transcripts.items()}
        self._scribe.take(
            batch._replace(first=self._next_case, seconds=seconds, transcripts=transcripts, learned=learned, planned=0)
        )
        self._next_case += len(batch.outcomes)

    def _hire(self, name: str) -> None:
        self._hired[name] = self._seconds
        if name == _ANALYST:
            self._crew.hire(name, AnalystJob(self._brief.parcel))
            self._crew.post(name, Shared([self._pool.cases[key] for key in self._chains.waiting]))
            return
        left, earlier = self._brief.experiment.seconds - self._seconds, Earlier(corpus=self._pool.corpus_of(name))
        job = self._brief.job_of(self._members[name], max(left, TICK), earlier, self._next_case)
        if name in self._crew:
            self._crew.post(name, job)
        else:
            self._crew.hire(name, job)

    def _replace(self, name: str, problem: str) -> None:
        self._shares.take_back(name)
        self._findings.start_afresh(name)
        self._last_batches.pop(name, None)
        if self._ending or self._seconds >= self._brief.experiment.seconds:
            return
        self._losses[name] += 1
        self._log([Event(self._seconds, name, "lost", problem)])
        if self._losses[name] >= _MOST_LOSSES:
            raise JobError(f"the engine {name} keeps being lost: {problem}; fix that, and go on with --resume")
        self._progress.note(f"{name}: {problem}; it is started again")
        self._hire(name)

    def _ask_analyst(self, case: KeptCase) -> None:
        self._crew.post(_ANALYST, Shared([self._pool.cases[case.id]]))

    def _is_exhausted(self) -> bool:
        engines = [member.engine for member in self._members.values()]
        is_endless = any(engine.breeds or engine.solves or gives_messages(engine) for engine in engines)
        return not is_endless and self._shares.is_spent(name for engine in engines for name in engine.strategies)

    def _end(self, reason: Ending) -> None:
        """The engines get their time to finish their findings."""
        if not self._ending:
            self._ending = reason
            self._crew.stop(_ANALYST)
            for name in self._members:
                self._crew.post(name, Alone())

    def _note(self, name: str, text: str) -> None:
        text = self._last_notes[name] = without_copies(text)
        self._log([Event(self._seconds, name, "note", text)])
        if text not in self._notes:
            self._notes.add(text)
            self._progress.note(f"{name}: {text}")

    def _log(self, rows: Iterable[Row]) -> None:
        self._scribe.writer.add_rows(list(rows))
