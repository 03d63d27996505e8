"""A finding, and the news of one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from fuzzproto.execute.error_reports.report import BadAccess
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.process.target import Stack
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.session.case import SOLVER, Case

_MOST_VARIANTS = 50


@dataclass(frozen=True, slots=True)
class FindingRecord:
    id: int
    kind: FailureKind
    what: str
    signature: str
    key: str  # the part of the signature that tells one bug from another
    corrupt: bool  # memory was overwritten, so the same bug may crash elsewhere too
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
    oracle: str = ""  # the name of the one that saw it
    variants: tuple[str, ...] = ()  # the other signatures under which the bug has shown
    access: BadAccess | None = None
    evidence: str = ""
    reply_sign: str = ""

    @property
    def signatures(self) -> tuple[str, ...]:
        return self.signature, *self.variants

    def with_variants(self, signatures: Iterable[str]) -> "FindingRecord":
        others = dict.fromkeys(each for each in (*self.variants, *signatures) if each != self.signature)
        return replace(self, variants=tuple(others)[:_MOST_VARIANTS])

    @property
    def reduced(self) -> bool:
        return bool(self.cause)

    @property
    def is_solved(self) -> bool:
        """For reports: whether the solver made one of its cases."""
        return any(case.heuristic == SOLVER for case in self.cases)

    @property
    def has_fault(self) -> bool:
        return any(case.fault for case in self.cases)

    @property
    def blamed(self) -> Case:
        """Of several cases, a failure that came back needs the first. Any other was only seen after the last.

        A sequence may begin with clean cases from calibration, which have no number.
        """
        numbered = (case for case in self.cases if case.number >= 0)
        return next(numbered, self.cases[0]) if self.recurred else self.cases[-1]


class Hits(NamedTuple):
    """How often a finding has been seen in all."""

    finding: int
    hits: int


class Merged(NamedTuple):
    """A finding has turned out to be the same bug as another."""

    kept: FindingRecord
    gone: int


FindingNews = FindingRecord | Hits | Merged
