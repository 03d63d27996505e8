"""The fuzzing worker's end of the solver's process. Whatever happens there, the run goes on."""

from collections.abc import Sequence

from fuzzproto.engine.messages import SharedCases
from fuzzproto.engine.tasks.base import Task
from fuzzproto.engine.worker import JobPipe, Worker
from fuzzproto.errors import JobError
from fuzzproto.session.case import Case
from fuzzproto.solve.records import Solution, SolverStats
from fuzzproto.stages.solutions import SolutionStage


class SolverClient(Task):
    def __init__(self, solver: Worker, stage: SolutionStage, channel: JobPipe) -> None:
        self._solver, self._stage, self._channel = solver, stage, channel

    def offer(self, cases: Sequence[Case]) -> None:
        if cases:
            self._solver.post(SharedCases(cases))

    def tick(self) -> None:
        """Passes on what the corpus has kept, and takes what the solver has sent."""
        solver, stats = self._solver, []
        self.offer(self._stage.take_new_entries())
        try:
            while not solver.has_ended and solver.connection.poll():
                if isinstance(news := solver.receive(), Solution):
                    self._stage.take(news.case, news.is_confirmed)
                elif isinstance(news, SolverStats):
                    stats.append(news)
        except JobError as error:
            self._channel.note(f"the run goes on without the solver: {error}")
        if stats:
            self._channel.send(SolverStats.total(stats))

    finish = tick
