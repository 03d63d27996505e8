"""What the clean sessions have shown of the target."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fuzzproto.execute.failure import Failure
from fuzzproto.process.target import Usage
from fuzzproto.replay.link import Timing
from fuzzproto.session.case import Case, Moves

LEAST_STALL = 0.25
LEAST_PATIENCE = 3.0


@dataclass(frozen=True, slots=True)
class Calibration:
    timing: Timing
    patience: float  # how long a health check waits
    silence: str  # how an unanswered leg is recognised, in words
    probe: tuple[int, Moves] = (0, ())  # a session, and the fewest of its moves that get an answer
    answers: bool = True  # False for a protocol that only listens
    settles: bool = True  # the target comes to rest after a conversation
    watch: bool = False  # and it never rests while it owes a reply, so rest means silence
    one_shot: bool = False  # it exits after each conversation, by design
    usual: Usage = Usage()  # noqa: RUF009  # the most that a clean session has cost the target
    slowest: float = 0.0  # of its replies
    learned: Sequence[str] = ()

    def allowance(self, case: Case) -> float:
        """How long the target may rightly need for a case of many legs."""
        return self.slowest * sum(move.times for moves in case.connections for move in moves)


@dataclass(slots=True)
class Lessons:
    changes: list[str] = field(default_factory=list)
    confirmed: set[tuple[int, int, int]] = field(default_factory=set)  # session, leg and token
    failures: list[tuple[Failure, Case]] = field(default_factory=list)  # trials that the target did not survive
