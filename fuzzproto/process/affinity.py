"""Chooses whether the worker and the target share a core.

They take turns, so on one core neither has to wake a sleeping processor, which in a virtual machine can cost more
than the whole case. Whether that pays, and on which core, depends on the machine and its load, so it is measured.
"""

import os
from contextlib import suppress
from itertools import cycle

from fuzzproto.process.supervisor_client import SupervisedProcess

_EARLY_TRIALS = (1, 5)  # calls of `tune`
_TRIAL_EVERY = 24
_MARGIN = 1.1


class CpuAffinity:
    def __init__(self, process: SupervisedProcess, worker: int, workers: int) -> None:
        """One of several workers tries only a core of its own."""
        self._process = process
        self._anywhere = os.sched_getaffinity(0)
        cores = sorted(self._anywhere)
        first = os.getpid() % len(cores)  # so that runs side by side start out apart
        cores = cores[first:] + cores[:first] if workers == 1 else [cores[worker % len(cores)]]
        self._choices = cycle([{core} for core in cores])
        self.start_over()

    def start_over(self) -> None:
        """For when the work changes: with batches the two no longer take turns, and a second core may pay."""
        self._best = self._current = self._anywhere
        self._best_rate, self._calls = 0.0, 0
        self._beaten: set[int] | None = None
        self._apply()

    def tune(self, rate: float) -> None:
        """Takes the cases per second since the last call, and chooses the cores until the next."""
        is_rematch, self._beaten = self._current == self._beaten, None
        if self._current == self._best:
            self._best_rate = (self._best_rate + rate) / 2 if self._best_rate else rate
        elif rate > self._best_rate * (1 if self._current == self._anywhere else _MARGIN):
            self._beaten = None if is_rematch else self._best  # one measurement may just have been lucky
            self._best, self._best_rate = self._current, rate
        self._current = self._beaten or self._best
        is_due = self._calls in _EARLY_TRIALS or self._calls % _TRIAL_EVERY == 0
        if is_due and not self._beaten and len(self._anywhere) > 1:
            self._current = next(self._choices) if self._best == self._anywhere else self._anywhere
        self._calls += 1
        self._apply()

    def _apply(self) -> None:
        # A target with several threads or processes keeps every core, or its races would go untested.
        cores = self._current if not self._process.is_concurrent else self._anywhere
        # On our core it waits for its turn, and then serves a whole batch, rather than cut in at each packet.
        policy = os.SCHED_BATCH if len(cores) == 1 and not self._process.is_concurrent else os.SCHED_OTHER
        for task in (0, *self._process.tasks):
            with suppress(OSError):
                os.sched_setaffinity(task, cores)
                if task and os.sched_getscheduler(task) in (os.SCHED_OTHER, os.SCHED_BATCH):
                    os.sched_setscheduler(task, policy, os.sched_param(0))
