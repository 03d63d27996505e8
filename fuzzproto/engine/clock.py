"""The time of a run."""

import math
import time
from collections.abc import Callable

_TRIAGE_GRACE = 30.0  # seconds


class RunClock:
    def __init__(self, is_interrupted: Callable[[], bool], now: Callable[[], float] = time.monotonic) -> None:
        self.is_interrupted, self.now = is_interrupted, now
        self.start(None)

    def start(self, limit: float | None, earlier: float = 0.0, at: float | None = None) -> None:
        """`earlier` is how long the run has lasted before it was resumed. The limit counts from now, or from `at`."""
        self.started, self._earlier = at or self.now(), earlier
        self.deadline = self.started + (limit or math.inf)

    def stop(self) -> None:
        self.deadline = min(self.deadline, self.now())

    @property
    def seconds(self) -> float:
        return self._earlier + min(self.now(), self.deadline) - self.started

    def out_of_time(self) -> bool:
        """Triage that is left when the time is up may go on a little. After Ctrl-C it may not."""
        return self.is_interrupted() or self.now() > self.deadline + _TRIAGE_GRACE
