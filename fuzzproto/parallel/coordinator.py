"""Makes one run of the work of several workers: one numbering of cases, one list of findings, and one ending."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from fuzzproto.engine.messages import NoMoreWork, SharedFinding, Started
from fuzzproto.engine.worker import JobByMail, Note
from fuzzproto.errors import Interrupted
from fuzzproto.parallel.backend import Backend, Exited
from fuzzproto.parallel.findings import FindingMerger
from fuzzproto.parallel.interrupts import Interrupts
from fuzzproto.parallel.numbering import CaseNumbers
from fuzzproto.parallel.team import Team
from fuzzproto.session.render import flattened_legs
from fuzzproto.solve.records import SolverStats
from fuzzproto.store.records import ActiveChecks, Ending, Logged, StatsUpdate
from fuzzproto.store.writer import RunWriter
from fuzzproto.triage.finding import FindingNews, FindingRecord, Merged

_Events = Sequence[tuple[str, object]]


class Recorder(Protocol):
    """Keeps the run's folder up to date."""

    writer: RunWriter

    def take(self, event: object) -> None: ...

    def tick(self) -> None: ...


class Coordinator:
    def __init__(self, backend: Backend, team: Team, interrupts: Interrupts, note: Callable[[str], None]) -> None:
        self._backend, self._team, self._interrupts, self._note = backend, team, interrupts, note
        self._backlog: list[tuple[str, object]] = []  # events from before the run's database was open
        self._numbers: defaultdict[str, CaseNumbers] = defaultdict(CaseNumbers)
        self._held: defaultdict[str, deque[FindingNews]] = defaultdict(deque)  # until their cases have numbers
        self._notes: dict[str, None] = {}  # in their order
        self._has_dismissed = self._has_filled_the_disk = False

    def start(self, on_wait: Callable[[], None] = lambda: None) -> Started:
        """Returns once the first worker has calibrated the target. The others load meanwhile."""
        first, *others = self._team.names
        self._backend.start(first, self._team.first_job())
        for name in others:
            self._backend.start(name, JobByMail())
        while not self._interrupts.count:
            on_wait()
            events = self._backend.events()
            if start := next((event for _, event in events if isinstance(event, Started)), None):
                self._backlog += events
                return start
            for name, event in events:
                if isinstance(event, Exited):
                    raise self._team.start_error(name, event.problem)
                if isinstance(event, Note):
                    self._notes[event.text] = None
                    self._note(event.text)
                else:
                    self._backlog.append((name, event))
        raise Interrupted("interrupted before the fuzzing began")

    def run(self, start: Started, recorder: Recorder) -> Ending:
        """Returns once every worker has exited."""
        self._recorder, run = recorder, recorder.writer.run
        self._findings = FindingMerger(run.failures.values(), flattened_legs(run.sessions), recorder.take)
        for text in self._notes:
            recorder.writer.add_warning(text)
        recorder.writer.put_untested(start.untested)
        self._team.begin(start, recorder.writer)
        for name in self._team.names[1:]:
            self._backend.post(name, self._team.job_for(name, is_restart=False))
            for finding in run.findings if name not in self._team.helpers else ():
                self._backend.post(name, SharedFinding(finding))
        self._handle(self._backlog)
        while self._backend.running:
            self._stop_if_due()
            self._handle(self._backend.events())
        for name in self._team.names:
            self._release_findings(name, has_exited=True)
        return Ending.DISK_FULL if recorder.writer.is_full else self._team.ending or Ending.INTERRUPTED

    def _handle(self, events: _Events) -> None:
        with self._recorder.writer.together():  # so that the database is whole wherever a kill comes
            for name, event in events:
                self._take(name, event)
            mail = list(self._team.take_mail(self._backend.running))
        for name, letter in mail:
            self._backend.post(name, letter)
        for name in self._held:
            self._release_findings(name)
        for name, event in events:
            if isinstance(event, Exited):
                self._on_exit(name, event)
        self._recorder.tick()

    def _take(self, name: str, event: object) -> None:
        if isinstance(event, StatsUpdate):
            update = self._numbers[name].renumbered(event, self._recorder.writer.run.next_case)
            self._recorder.take(self._team.on_stats(name, update))
        elif isinstance(event, FindingNews):
            self._held[name].append(event)
        elif isinstance(event, SolverStats | Logged | ActiveChecks):
            self._recorder.take(event)
        elif not isinstance(event, Exited):
            self._team.on_event(name, event)
        # Several workers tend to say the same.
        if isinstance(event, Note) and (len(self._team.names) == 1 or event.text not in self._notes):
            self._notes[event.text] = None
            self._warn(name, event.text)

    def _warn(self, name: str, text: str) -> None:
        self._note(text := self._team.describe(name, text))
        self._recorder.writer.add_warning(text)

    def _release_findings(self, name: str, has_exited: bool = False) -> None:
        """A worker tells of a finding before it counts the case. With several, the case's number is not known yet."""
        held, numbers, is_alone = self._held[name], self._numbers[name], len(self._team.names) == 1
        while held:
            news = held[0]
            finding = news.kept if isinstance(news, Merged) else news
            if isinstance(finding, FindingRecord):
                if not (is_alone or has_exited or numbers.knows(finding.cases)):
                    return
                cases = numbers.with_run_numbers(finding.cases, predict=is_alone)
                finding = replace(finding, cases=cases, seconds=self._team.run_seconds(finding.seconds))
                news = news._replace(kept=finding) if isinstance(news, Merged) else finding
            held.popleft()
            if (changed := self._findings.take(name, news)) and changed.confirmed:
                for other in set(self._team.names) - {name, *self._team.helpers}:
                    self._backend.post(other, SharedFinding(changed))

    def _on_exit(self, name: str, event: Exited) -> None:
        self._release_findings(name, has_exited=True)
        self._findings.forget_worker(name)
        del self._numbers[name]
        if self._team.on_exit(name, event):
            self._warn(name, f"{event.problem or 'it has ended'}; it is started again")
            self._backend.start(name, self._team.job_for(name, is_restart=True))

    def _stop_if_due(self) -> None:
        interrupts = self._interrupts.take_new()
        if self._recorder.writer.is_full and not self._has_filled_the_disk:
            self._has_filled_the_disk, interrupts = True, interrupts + 1
        for _ in range(interrupts):
            self._team.on_interrupt()
            for name in self._backend.running:
                self._backend.interrupt(name)
        if self._team.is_over and not self._has_dismissed:
            self._has_dismissed = True
            for name in self._backend.running:
                if name in self._team.helpers:
                    self._backend.interrupt(name)
                else:
                    self._backend.post(name, NoMoreWork())
