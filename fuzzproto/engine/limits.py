"""How far a run may go, and how far it has come."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from fuzzproto.engine.worker import Channel
from fuzzproto.session.case import Case
from fuzzproto.store.records import Finding
from fuzzproto.triage.baseline import Known

_TRIAGE_GRACE = 30.0


@dataclass(frozen=True, slots=True)
class Limits:
    """The time counts from now. Cases and findings count from the start of the run."""

    seconds: float | None = None
    cases: int | None = None
    findings: int | None = None
    baseline: Sequence[Known] = ()  # findings that do not count
    plateau: float | None = None  # seconds without a discovery


@dataclass(frozen=True, slots=True)
class Earlier:
    """How far a run had come."""

    next_case: int = 0
    cases: int = 0
    seconds: float = 0.0
    findings: Sequence[Finding] = ()
    planned: int = 0  # the plan's next case
    corpus: Sequence[Case] = ()


class Clock:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.start(Limits(), 0.0)

    def start(self, limits: Limits, earlier: float, at: float | None = None) -> None:
        self.limits, self.started, self._earlier = limits, at or time.monotonic(), earlier
        self.deadline = self.started + (limits.seconds or math.inf)

    def stop(self) -> None:
        self.deadline = min(self.deadline, time.monotonic())

    @property
    def seconds(self) -> float:
        return self._earlier + min(time.monotonic(), self.deadline) - self.started

    def out_of_time(self) -> bool:
        """Triage that is owed when the time is up may go on a little. After Ctrl-C it may not."""
        return self._channel.stopping or time.monotonic() > self.deadline + _TRIAGE_GRACE
