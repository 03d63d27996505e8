"""A failure of the target, as it is seen during one case."""

from enum import StrEnum
from typing import NamedTuple

from fuzzproto.process.target import Stack


class FailureKind(StrEnum):
    """A failure has the first of these that applies."""

    CRASH = "crash"
    HANG = "hang"
    MEMORY = "memory"
    CPU = "cpu"
    ERROR = "error"

    @property
    def is_fatal(self) -> bool:
        return self in (FailureKind.CRASH, FailureKind.HANG)

    @property
    def is_costly(self) -> bool:
        """Whether each sight of it takes long."""
        return self in (FailureKind.HANG, FailureKind.MEMORY, FailureKind.CPU)


class Failure(NamedTuple):
    kind: FailureKind
    what: str  # a signal, an exception, or a symptom; never anything that varies with the input
    site: str = ""
    callers: str = ""
    stack: Stack = ()  # from the target's own report
    output: str = ""
    self_evident: bool = False  # `what` alone tells it from other bugs
    excess: float = 0.0  # for a spike, its size as a multiple of the limit
    measured: str = ""  # and in words
    provisional: bool = False  # a hang that was not waited out
    stalled_at: int | None = None  # the leg from which on nothing was answered
    lag: int = 0  # how many cases ago the target last showed a sign of health


class TargetLost(Exception):
    """A target that we did not start has failed, and has not come back."""
