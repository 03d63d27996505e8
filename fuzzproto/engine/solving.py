"""The solver's process, and the first worker's end of it. Whatever happens there, the run goes on."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from fuzzproto.engine.scouts import Shared
from fuzzproto.engine.worker import Channel, Worker, start_worker
from fuzzproto.errors import JobError
from fuzzproto.execute.prepare import prepared
from fuzzproto.execute.settings import EvidenceSettings, Feedback, Guidance, TargetSettings, WatchSettings
from fuzzproto.session.case import Case
from fuzzproto.session.model import Session
from fuzzproto.store.records import Solution, SolverStats

_STALL = 2.0  # seconds in which the corpus reaches no new block
_LONGEST_WAIT = 20.0  # for a stall


@dataclass(frozen=True, slots=True)
class SolveJob:
    """Takes Shared cases, and sends SolverStats and Solution."""

    sessions: Sequence[Session]
    target: TargetSettings
    seed: int

    def run(self, channel: Channel) -> None:
        from fuzzproto.solve.explorer import Explorer  # Triton is optional

        with prepared(self.sessions, for_a_copy(self.target), lambda _: None, lambda: False) as (executor, _):
            explorer = Explorer(executor, self.seed)
            last_gain = last_attempt = time.monotonic()
            while True:
                wait = min(last_gain + _STALL, last_attempt + _LONGEST_WAIT) - time.monotonic()
                if isinstance(mail := channel.receive(max(0, wait) if explorer.agenda else None), Shared):
                    for case in mail.cases:
                        last_gain = time.monotonic() if explorer.take(case) else last_gain
                else:
                    for news in explorer.explore():
                        channel.send(news)
                    last_attempt = time.monotonic()


def for_a_copy(target: TargetSettings) -> TargetSettings:
    """It must not take the fuzzed target's ports, nor read its log."""
    has_fixed_port = bool(target.endpoint.port or target.dial.source)
    return replace(
        target,
        isolate=target.isolate or has_fixed_port,
        watch=WatchSettings(),
        evidence=EvidenceSettings(),
        guidance=Guidance(Feedback.BLOCKS),
    )


class Solver:
    def __init__(self, worker: Worker, channel: Channel) -> None:
        self._worker, self._channel = worker, channel

    def exchange(self, kept: Sequence[Case]) -> Iterator[Solution]:
        """Passes on what the corpus has kept, and takes what has come since the last call."""
        worker, efforts = self._worker, []
        if kept:
            worker.post(Shared(kept))
        try:
            while not worker.has_ended and worker.connection.poll():
                if isinstance(news := worker.receive(), Solution):
                    yield news
                elif isinstance(news, SolverStats):
                    efforts.append(news)
        except JobError as error:
            worker.has_ended = True
            self._channel.note(f"the run goes on without the solver: {error}")
        if efforts:
            self._channel.send(SolverStats.total(efforts))


@contextmanager
def start_solver(job: SolveJob, corpus: Sequence[Case], channel: Channel) -> Iterator[Solver]:
    with start_worker(job) as worker:
        worker.post(Shared(corpus))
        yield Solver(worker, channel)
