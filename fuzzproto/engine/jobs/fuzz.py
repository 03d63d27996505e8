"""The job behind `fuzz`, `serve` and a campaign's engines."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fuzzproto.engine.messages import Started
from fuzzproto.engine.worker import JobPipe
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.mutate.plan import PlanSettings
from fuzzproto.session.case import Case
from fuzzproto.session.model import Session
from fuzzproto.triage.baseline import BaselineEntry
from fuzzproto.triage.finding import FindingRecord


@dataclass(frozen=True, slots=True)
class ResumeState:
    """How far the run had come when the worker began."""

    next_case: int = 0
    cases: int = 0
    seconds: float = 0.0
    findings: Sequence[FindingRecord] = ()  # this worker reduces those that are not reduced yet
    planned: int = 0  # the plan's next case
    corpus: Sequence[Case] = ()
    largest_message: int | None = None  # with which the plan was made


class Shard(NamedTuple):
    """A worker's part of the plan: every so many cases."""

    number: int = 0
    workers: int = 1
    started: float | None = None  # when the first worker began, by the monotonic clock

    def share_of(self, cases: int) -> int:
        return len(range(self.number, cases, self.workers))


@dataclass(frozen=True, slots=True)
class FuzzJob:
    """Sends Started, then stats and findings, and then Ended."""

    sessions: Sequence[Session]
    target: TargetConfig
    plan: PlanSettings
    baseline: Sequence[BaselineEntry] = ()
    revise: bool = True  # the sessions may change, since no stored case refers to them
    resume: ResumeState = field(default_factory=ResumeState)
    inherited: Sequence[Case] = ()  # another run's corpus
    shard: Shard = field(default_factory=Shard)
    engine_seed: int | None = None  # set in a campaign, where the plan comes in leases
    input_warnings: Sequence[str] = ()  # for the run's reports
    mutates_corpus: bool = True  # or else what is new is only kept

    def run(self, channel: JobPipe) -> None:
        from fuzzproto.engine.wiring import run_fuzzing  # only a worker needs all that

        with ExitStack() as resources:
            run_fuzzing(self, channel, resources)

    def settled(self, start: Started) -> "FuzzJob":
        """For the other workers, which play the sessions as the first one's calibration has left them."""
        plan = replace(self.plan, added=start.plugin_heuristics)
        target = self.target.adopting(start.alternative)
        return replace(self, sessions=start.sessions, target=target, plan=plan, revise=False, inherited=())
