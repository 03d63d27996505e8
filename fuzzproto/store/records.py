"""What a run's database holds, apart from its findings and a campaign's log."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from fuzzproto.coverage.records import CoverageTotals
from fuzzproto.feedback.replies import Transition
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.reach import Untested
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.model import Session, Side
from fuzzproto.solve.records import SolverStats
from fuzzproto.stages.discovery_buffer import DiscoveryReport, SinkField
from fuzzproto.store.campaign import TrialStats
from fuzzproto.store.setup import RunSetup
from fuzzproto.triage.finding import FindingRecord


class Ending(StrEnum):
    """Why a run has ended. The values are stored and published."""

    TIME = "time"
    CASES = "cases"
    FINDINGS = "findings"
    EXHAUSTED = "exhausted"
    PLATEAU = "plateau"
    INTERRUPTED = "interrupted"
    TARGET_LOST = "target-lost"
    LOCKED_OUT = "locked-out"
    DISK_FULL = "disk-full"
    PLUGIN_FAILED = "plugin-failed"


class StatsKey(NamedTuple):
    """What cases are counted by."""

    session: int
    leg: int
    heuristic: str
    outcome: Outcome


class FieldKey(NamedTuple):
    """What the cases that got as far as their mutation are counted by."""

    session: int
    leg: int
    token: int  # or WHOLE_LEG
    heuristic: str


class CaseTranscript(NamedTuple):
    client: str  # its address, if it came by itself
    packets: Transcript


class Discovery(NamedTuple):
    """When a case was kept: by the end of a stats update, after so many cases."""

    seconds: float
    cases: int


class FeedbackStats(NamedTuple):
    reached: int = 0  # edges or blocks, in all
    transitions: Mapping[Transition, int] = {}  # the cases that have made each since the last update


class StatsUpdate(NamedTuple):
    """Consecutive cases of one worker, and what it has discovered meanwhile."""

    first: int  # the number of the first case
    seconds: float  # spent fuzzing when the last of them ended
    outcomes: list[Outcome | None]  # None for one that was skipped
    times: list[float]  # when each began, by the wall clock
    packed_cases: bytes
    tallies: Counter[StatsKey]
    transcripts: dict[int, CaseTranscript]
    rules: Counter[str]  # how many cases used each rule of the grammar
    planned: int  # the plan's next case
    from_plan: int  # how many of these cases were the plan's
    discoveries: DiscoveryReport
    feedback: FeedbackStats
    fields: Mapping[tuple[int, int, int, str], int] = {}  # by what a FieldKey has


class Logged(NamedTuple):
    """Text from the followed log, and when it came."""

    pieces: Sequence[tuple[float, str]]


class ActiveChecks(NamedTuple):
    """The names of the oracles that watch the target. One may join when it has learned enough."""

    names: Sequence[str]


class TimeSeries:
    """A count over time, thinned out so that it stays small however long the run."""

    _MOST_POINTS = 400

    def __init__(self) -> None:
        self.points: list[tuple[float, int]] = [(0.0, 0)]
        self._gap = 0.0

    @property
    def latest(self) -> int:
        _, count = self.points[-1]
        return count

    def add(self, seconds: float, count: int) -> None:
        points = self.points
        if len(points) > 2:
            (before, _), (last, _) = points[-2:]
            if last - before < self._gap:
                points.pop()
        points.append((seconds, count))
        if len(points) > self._MOST_POINTS:
            self.points, self._gap = points[::2], 2 * seconds / self._MOST_POINTS


@dataclass(slots=True)
class Run:
    folder: str
    setup: RunSetup
    sessions: list[Session]
    tallies: Counter[StatsKey] = field(default_factory=Counter)
    rules: Counter[str] = field(default_factory=Counter)
    failures: dict[int, FindingRecord] = field(default_factory=dict)  # confirmed or not
    fields: Counter[FieldKey] = field(default_factory=Counter)
    progress: TimeSeries = field(default_factory=TimeSeries)
    coverage: TimeSeries = field(default_factory=TimeSeries)  # edges or blocks
    discoveries: list[Discovery] = field(default_factory=list)  # one for each case of the corpus
    transitions: Counter[Transition] = field(default_factory=Counter)
    sink_fields: list[SinkField] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    untested: list[Untested] = field(default_factory=list)  # as of the last calibration
    checks: list[str] = field(default_factory=list)  # the oracles that have watched the target
    code_coverage: CoverageTotals | None = None  # once it has been measured
    trial_stats: TrialStats | None = None  # in a campaign
    solver_stats: SolverStats = field(default_factory=SolverStats)
    planned: int = 0  # the plan's next case
    next_case: int = 0  # skipped cases have numbers too
    seconds: float = 0.0
    last_case_time: float | None = None  # by the wall clock
    ended: Ending | None = None  # None while it runs, or if it was killed

    @property
    def side(self) -> Side:
        return Side(self.setup.side)

    @property
    def cases(self) -> int:
        return self.tallies.total()

    @property
    def reached(self) -> int:
        return self.coverage.latest

    @property
    def skipped(self) -> int:
        return self.next_case - self.cases

    @property
    def findings(self) -> list[FindingRecord]:
        return [finding for finding in self.failures.values() if finding.confirmed]

    @property
    def unconfirmed(self) -> list[FindingRecord]:
        return [finding for finding in self.failures.values() if not finding.confirmed]
