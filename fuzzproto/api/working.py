"""Runs a job in workers that Ctrl-C can stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fuzzproto.engine.fuzz import FuzzJob, ScoutJob
from fuzzproto.engine.team import Team
from fuzzproto.engine.worker import Job, Worker, start_worker


@contextmanager
def running(job: Job) -> Iterator[Worker | Team]:
    """Meanwhile, Ctrl-C and SIGTERM ask the job to stop instead of ending this process."""
    with ExitStack() as stack:
        lead = stack.enter_context(start_worker(job))
        crew: Worker | Team = lead
        if isinstance(job, FuzzJob) and job.seat.workers > 1:
            scouts = [stack.enter_context(start_worker(ScoutJob())) for _ in range(job.seat.workers - 1)]
            crew = Team(job, [lead, *scouts])
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, crew.interrupt))
        yield crew
