"""Says what each worker of a run does. The plain team shares one plan among the workers of `--jobs`."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from fuzzproto.engine.jobs.fuzz import FuzzJob, Shard
from fuzzproto.engine.messages import Ended, SharedCases, Started
from fuzzproto.engine.worker import Job
from fuzzproto.errors import JobError
from fuzzproto.parallel.backend import Exited
from fuzzproto.store.records import Ending, StatsUpdate
from fuzzproto.store.writer import RunWriter

_EACH_ON_ITS_OWN = (Ending.TIME, Ending.CASES, Ending.EXHAUSTED)


class Team(ABC):
    names: Sequence[str]  # the first calibrates the target for all
    helpers: Collection[str] = ()  # those among them that do not fuzz, and are stopped at the end
    is_over = False  # all workers are to stop
    ending: Ending | None = None

    @abstractmethod
    def first_job(self) -> Job: ...

    @abstractmethod
    def begin(self, start: Started, writer: RunWriter) -> None:
        """The first worker has calibrated the target, and the run's database is open."""

    @abstractmethod
    def job_for(self, name: str, is_restart: bool) -> Job:
        """For any worker that begins after that."""

    @abstractmethod
    def on_stats(self, name: str, update: StatsUpdate) -> StatsUpdate:
        """Returns what the run's database is to store. Its cases have the run's numbers by now."""

    @abstractmethod
    def on_event(self, name: str, event: object) -> None:
        """For what is neither stats, nor a finding, nor a worker's exit."""

    @abstractmethod
    def on_exit(self, name: str, event: Exited) -> bool:
        """Returns whether to start the worker again. Raises JobError if the run cannot go on."""

    @abstractmethod
    def take_mail(self, running: Collection[str]) -> Iterable[tuple[str, object]]:
        """What is due for the workers, each with its receiver's name."""

    def on_interrupt(self) -> None:
        pass

    def run_seconds(self, worker_seconds: float) -> float:
        """The time into the run, for a worker's time into it."""
        return worker_seconds

    def describe(self, name: str, text: str) -> str:
        """A worker's warning, as the user is to see it."""
        return text

    def start_error(self, name: str, problem: str) -> JobError:
        return JobError(problem)


class ShardedTeam(Team):
    """Each worker plays every so many cases of the plan, and gets all that the others keep."""

    def __init__(self, job: FuzzJob, workers: int) -> None:
        self.names = [f"job {number + 1}" for number in range(workers)]
        self._job = job
        self._planned = dict.fromkeys(self.names, job.resume.planned)
        self._seconds, self._started = job.resume.seconds, 0.0
        self._mail: list[tuple[str, object]] = []

    def first_job(self) -> Job:
        return replace(self._job, shard=Shard(0, len(self.names)))

    def begin(self, start: Started, writer: RunWriter) -> None:
        self._job, self._started = self._job.settled(start), time.monotonic()

    def job_for(self, name: str, is_restart: bool) -> Job:
        """The first worker runs the solver, and reduces the earlier findings."""
        job, shard = self._job, Shard(self.names.index(name), len(self.names), self._started)
        target, resume = job.target.with_settings(solve=False), replace(job.resume, findings=())
        return replace(job, shard=shard, target=target, resume=resume)

    def on_stats(self, name: str, update: StatsUpdate) -> StatsUpdate:
        self._planned[name], self._seconds = update.planned, max(self._seconds, update.seconds)
        if kept := update.discoveries.kept:
            self._mail += [(other, SharedCases(kept)) for other in self.names if other != name]
        return update._replace(seconds=self._seconds, planned=min(self._planned.values()))

    def on_event(self, name: str, event: object) -> None:
        if not isinstance(event, Ended) or self.is_over:
            return
        if event.reason not in _EACH_ON_ITS_OWN:
            self.is_over, self.ending = True, event.reason
        elif name == self.names[0]:
            self.ending = event.reason

    def on_exit(self, name: str, event: Exited) -> bool:
        if event.problem:
            raise JobError(event.problem)
        return False

    def take_mail(self, running: Collection[str]) -> Iterable[tuple[str, object]]:
        mail, self._mail = self._mail, []
        return mail
