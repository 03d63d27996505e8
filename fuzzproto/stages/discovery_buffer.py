"""What the stages have found out, on its way to the run's database."""

from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.session.case import Case


class SinkField(NamedTuple):
    """A token that reaches a dangerous call."""

    session: int
    leg: int
    token: int
    call: str


class NewCoverage(NamedTuple):
    """Anything that a worker has kept, wherever it came from."""

    case: Case | None  # None for starting up, and for the recording
    points: frozenset[int]  # edges, blocks or states
    size: int = 0
    seconds: float = 0.0  # that it takes to play


class DiscoveryReport(NamedTuple):
    kept: Sequence[Case] = ()  # those that the run's corpus does not have yet
    coverage: Sequence[NewCoverage] = ()
    sink_fields: Sequence[SinkField] = ()


class Discoveries:
    def __init__(self) -> None:
        self._kept: list[Case] = []
        self._coverage: list[NewCoverage] = []
        self._sink_fields: list[SinkField] = []

    def add_kept(self, case: Case) -> None:
        self._kept.append(case)

    def add_coverage(self, coverage: NewCoverage) -> None:
        self._coverage.append(coverage)

    def add_sink_field(self, sink_field: SinkField) -> None:
        self._sink_fields.append(sink_field)

    def take(self) -> DiscoveryReport:
        """Those since the last call."""
        report = DiscoveryReport(self._kept, self._coverage, self._sink_fields)
        self._kept, self._coverage, self._sink_fields = [], [], []
        return report
