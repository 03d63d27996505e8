"""What a run produces."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from fuzzproto.execute.failure import FailureKind
from fuzzproto.process.target import Stack
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.session.case import SOLVER, Case
from fuzzproto.session.model import Session, Side
from fuzzproto.store.campaign import TrialStats


class Ending(StrEnum):
    """Why a run has ended. The values are stored and published."""

    TIME = "time"
    CASES = "cases"
    FINDINGS = "findings"
    EXHAUSTED = "exhausted"
    PLATEAU = "plateau"
    INTERRUPTED = "interrupted"
    TARGET_LOST = "target-lost"
    DISK_FULL = "disk-full"
    PLUGIN_FAILED = "plugin-failed"


class StatsKey(NamedTuple):
    session: int
    leg: int
    heuristic: str
    outcome: Outcome


class Heard(NamedTuple):
    """All the bytes of one case."""

    client: str  # its address, if it came by itself
    packets: Sequence[TranscriptEntry]


START = "(start)"


class Transition(NamedTuple):
    """The states are replies, with their varying parts masked. The leg stands for all of its kind."""

    source: str
    session: int
    leg: int  # -1 before a greeting, and before a client's first request or its exit
    state: str


class SinkField(NamedTuple):
    """A token that reaches a dangerous call."""

    session: int
    leg: int
    token: int
    call: str


class NewCoverage(NamedTuple):
    """Anything that a worker has kept, wherever it came from."""

    case: Case | None  # None for starting up, and for the recording
    places: frozenset[int]  # edges, blocks or states
    size: int = 0
    seconds: float = 0.0  # that it takes to play


class Learned(NamedTuple):
    kept: Sequence[Case]
    transitions: Counter[Transition]  # by cases
    sink_fields: Sequence[SinkField]
    reached: int  # edges or blocks, in all
    gains: Sequence[NewCoverage] = ()


class SolverStats(NamedTuple):
    """The solver's."""

    attempts: int = 0  # cases that it has followed
    lost: int = 0  # of those: the leg was not seen to be read, or the attempt crashed or passed a limit
    tried: int = 0  # branches
    solved: int = 0
    confirmed: int = 0  # the solution has reached code that no case before it had

    @classmethod
    def total(cls, efforts: Iterable["SolverStats"]) -> "SolverStats":
        return cls(*map(sum, zip(*efforts, strict=True)))


class Solution(NamedTuple):
    case: Case
    is_confirmed: bool


class Discovery(NamedTuple):
    """When a case was kept: by the end of a batch, after so many cases."""

    seconds: float
    cases: int


class Batch(NamedTuple):
    """Consecutive cases. `seconds` is the time spent fuzzing when the last of them ended."""

    first: int
    outcomes: list[Outcome | None]  # None for one that was skipped
    times: list[float]  # when each began, by the wall clock
    tallies: Counter[StatsKey]
    seconds: float
    transcripts: dict[int, Heard]
    rules: Counter[str]  # how many cases used each rule of the grammar
    made: bytes  # the cases, packed
    planned: int  # the plan's next case
    learned: Learned
    from_plan: int  # how many of them


@dataclass(frozen=True, slots=True)
class Finding:
    id: int
    kind: FailureKind
    what: str
    signature: str
    key: str  # the part of the signature that tells one bug from another
    corrupt: bool  # memory was overwritten, so the same bug may crash in other places too
    confirmed: bool
    cases: tuple[Case, ...]  # played in this order, they bring the failure about
    wait: float = 0.0  # how long after them it may take
    cause: str = ""  # empty until the cases have been reduced
    stack: Stack = ()
    output: str = ""
    measured: str = ""
    packets: tuple[TranscriptEntry, ...] = ()
    seconds: float = 0.0  # into the run, when it was first seen
    hits: int = 1
    recurred: int = 0
    replays: int = 0

    @property
    def reduced(self) -> bool:
        return bool(self.cause)

    @property
    def is_solved(self) -> bool:
        return any(case.heuristic == SOLVER for case in self.cases)

    @property
    def has_fault(self) -> bool:
        return any(case.fault for case in self.cases)

    @property
    def blamed(self) -> Case:
        """Of several cases, a failure that came back needs the first. Any other was only seen after the last."""
        return self.cases[0 if self.recurred else -1]


class Hits(NamedTuple):
    finding: int
    hits: int


class Merged(NamedTuple):
    """A finding has turned out to be the same bug as another."""

    kept: Finding
    gone: int


class Logged(NamedTuple):
    """Text from the followed log, and when it came."""

    pieces: list[tuple[float, str]]


@dataclass(frozen=True, slots=True)
class Setup:
    """How the run was started. The command and the options are kept to be shown, and are never used from here."""

    started: str
    release: str
    inputs: list[str]
    target: str
    datagrams: bool
    options: list[str]  # those that `repro` needs to reach the target
    command: list[str]
    seed: int
    strategies: list[str]
    weights: dict[str, float]
    sizes: list[int]
    fixed_cases: str | None
    legs: list[list[int]]  # those that are mutated, each after its session, counting from 1
    heuristics: list[str]  # those that apply to the sessions
    log_pattern: str | None
    memory_limit: float | None
    cpu_limit: float | None
    side: str  # the one that fuzzproto played
    model: str | None
    digest: str  # of the plan
    grammar: list[str] | None  # its text and its file's name
    rules: list[str]  # those that can be used
    added: Mapping[str, Mapping[str, Sequence[str]]]  # the plugins' heuristics
    feedback: str
    trace_calls: bool
    fail_calls: bool
    solve: bool


class TimeSeries:
    """A count over time, thinned out so that it stays small however long the run."""

    _MOST_POINTS = 400

    def __init__(self) -> None:
        self.points: list[tuple[float, int]] = [(0.0, 0)]
        self._gap = 0.0

    def add(self, seconds: float, cases: int) -> None:
        points = self.points
        if len(points) > 2 and points[-1][0] - points[-2][0] < self._gap:
            points.pop()
        points.append((seconds, cases))
        if len(points) > self._MOST_POINTS:
            self.points, self._gap = points[::2], 2 * seconds / self._MOST_POINTS


@dataclass(slots=True)
class Run:
    folder: str
    setup: Setup
    sessions: list[Session]
    tallies: Counter[StatsKey] = field(default_factory=Counter)
    rules: Counter[str] = field(default_factory=Counter)
    failures: dict[int, Finding] = field(default_factory=dict)
    progress: TimeSeries = field(default_factory=TimeSeries)
    coverage: TimeSeries = field(default_factory=TimeSeries)  # edges or blocks
    discoveries: list[Discovery] = field(default_factory=list)  # one for each case of the corpus
    transitions: Counter[Transition] = field(default_factory=Counter)
    sink_fields: list[SinkField] = field(default_factory=list)
    trial_stats: TrialStats | None = None  # in a campaign
    solver_stats: SolverStats = field(default_factory=SolverStats)
    planned: int = 0  # the plan's next case
    next_case: int = 0  # skipped cases have numbers too
    seconds: float = 0.0
    ended: Ending | None = None  # None while it runs, or if it was killed

    @property
    def side(self) -> Side:
        return Side(self.setup.side)

    @property
    def cases(self) -> int:
        return self.tallies.total()

    @property
    def reached(self) -> int:
        return self.coverage.points[-1][1]

    @property
    def skipped(self) -> int:
        return self.next_case - self.cases

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.failures.values() if finding.confirmed]

    @property
    def unconfirmed(self) -> list[Finding]:
        return [finding for finding in self.failures.values() if not finding.confirmed]
