"""All that was seen while a case was played. It holds facts only: oracles and feedbacks say what they mean."""

from collections.abc import Generator, Hashable, Sequence, Set
from enum import StrEnum
from typing import NamedTuple, TypeAlias, TypeVar

from fuzzproto.process.footprint import Resource
from fuzzproto.process.probes.calls import Call
from fuzzproto.process.sandbox.markers import Marker
from fuzzproto.process.target import ExitStatus, Usage
from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.replay.series import Shortcut
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.case import Case


class CoverageSample(NamedTuple):
    edges: bytes = b""  # a count for each
    blocks: Sequence[int] = ()  # those that had a breakpoint
    calls: Sequence[Call] = ()  # only if the case asked for them


class StallKind(StrEnum):
    """The values are shown in findings."""

    ENDLESS_LOOP = "endless loop"
    NO_ANSWER = "stopped answering"
    NO_EXIT = "never exits"
    QUIET_CLIENT = "the client went quiet"
    RUNAWAY_MEMORY = "runaway memory"


class Stall(NamedTuple):
    """The executor has given up waiting for the target."""

    kind: StallKind
    site: str = ""  # where it loops
    is_provisional: bool = False  # the wait was cut short


class Output(NamedTuple):
    """What the target has written, to its own output and to its log."""

    new: str = ""  # since the last observation
    recent: str = ""  # the end of all that it has written since its start, or since its last error report
    has_report: bool = False  # `new` may hold an error report, whose end has been waited for


class Growth(NamedTuple):
    """What the target has kept taking while the same cases were repeated, and has not given back."""

    resource: Resource
    amount: int
    repeats: int
    example: str = ""  # of what it holds, such as a file's name
    clean_amount: float = 0.0  # of memory, for as many repeats of the clean session


class TargetState(NamedTuple):
    """How the target was after a case. The cases of a batch share one."""

    exit_status: ExitStatus | None = None
    output: Output = Output()
    usage: Usage | None = None  # since the last reading; None if the case was too short to need one
    stall: Stall | None = None
    stopped_listening: bool = False  # only of a target whose process we cannot see
    failed_health_check: str | None = None  # what --health wrote, if it failed
    lag: int = 0  # how many cases ago the target last showed a sign of health, if it shows none now
    was_overloaded: bool = False  # a batch was too much for it, so its outcomes say little of the single cases
    markers: Set[Marker] = frozenset()  # of the sandbox, that it has opened or run
    growth: Growth | None = None  # only after cases were repeated to look for a leak


class ExternalClient(NamedTuple):
    """A client that came by itself."""

    address: str
    identity: Hashable
    allowed_absence: float  # seconds for which our last answer lets it stay away, such as a lease time


class Observation(NamedTuple):
    outcome: Outcome  # of the conversation; whether the target has failed is for the oracles to say
    exchanges: Sequence[Exchange] = ()  # on the case's main connection; for a client, on all of them
    target: TargetState = TargetState()
    coverage: CoverageSample = CoverageSample()
    began: float = 0.0  # by the wall clock
    seconds: float = 0.0
    unanswered_from: int | None = None  # the leg from which on nothing was answered
    other_replies: Sequence[bytes] = ()  # what came on further connections, or when no reply was awaited
    transcript: Transcript = ()  # only if it was asked for
    client: ExternalClient | None = None
    missing_evidence: str = ""  # why the outcome is `unproven`
    compared: "Observation | None" = None  # of the second program, if it has played the case and survived
    is_batched: bool = False  # its coverage and its target's state are those of a whole batch
    shortcut: Shortcut | None = None  # unless the case was played whole, on a connection of its own


_Result = TypeVar("_Result")
Steps: TypeAlias = Generator[Case, Observation | None, _Result]  # yields a case, and is sent its observation
