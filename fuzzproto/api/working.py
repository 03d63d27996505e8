"""Runs a job in a worker that Ctrl-C can stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fuzzproto.engine.worker import Job, Worker, start_worker


@contextmanager
def running(job: Job) -> Iterator[Worker]:
    """While the worker runs, Ctrl-C and SIGTERM ask it to stop instead of ending this process."""
    with start_worker(job) as worker, ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, worker.interrupt))
        yield worker
