"""What a run produces."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from fuzzproto.execute.executor import FailureKind
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import Case
from fuzzproto.session.model import Session


class Cell(NamedTuple):
    session: int
    leg: int
    heuristic: str
    outcome: Outcome


class Batch(NamedTuple):
    """Consecutive cases. `seconds` is the time spent fuzzing when the last of them ended."""

    first: int
    outcomes: list[Outcome]
    tallies: Counter[Cell]
    seconds: float


@dataclass(frozen=True, slots=True)
class Finding:
    id: int
    kind: FailureKind
    signature: str  # failures with the same one are taken for the same bug
    confirmed: bool
    number: int  # of the case in the run, from 0
    cases: tuple[Case, ...]  # played in this order, they bring the failure about
    output: str = ""
    hits: int = 1

    @property
    def blamed(self) -> Case:
        """Of several cases, a confirmed failure needs the first. An unconfirmed one was only seen after the last."""
        return self.cases[0 if self.confirmed else -1]


@dataclass(frozen=True, slots=True)
class Setup:
    """How the run was started. The command is kept to be shown, and is never run from here."""

    started: str
    release: str
    inputs: list[str]
    target: str
    options: list[str]  # those that `repro` needs to reach the target
    command: list[str]
    seed: int
    strategies: list[str]
    weights: dict[str, float]
    sizes: list[int]
    heuristics: list[str]  # those that apply to the sessions


@dataclass(slots=True)
class Run:
    folder: str
    setup: Setup
    sessions: list[Session]
    tallies: Counter[Cell] = field(default_factory=Counter)
    failures: dict[int, Finding] = field(default_factory=dict)
    seconds: float = 0.0
    ended: str = ""  # why; empty while it runs, or if it was killed

    @property
    def cases(self) -> int:
        return self.tallies.total()

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.failures.values() if finding.confirmed]

    @property
    def unconfirmed(self) -> list[Finding]:
        return [finding for finding in self.failures.values() if not finding.confirmed]
