"""What a fuzzing worker and its coordinator tell each other, apart from stats and findings."""

from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.config.values import FeedbackKind
from fuzzproto.execute.target_config import Alternative
from fuzzproto.mutate.heuristics.from_plugins import PluginHeuristics
from fuzzproto.replay.reach import Untested
from fuzzproto.session.case import Case
from fuzzproto.session.model import Session
from fuzzproto.store.records import Ending
from fuzzproto.triage.finding import FindingRecord


class Started(NamedTuple):
    """The worker has calibrated its target, and is about to play its first case."""

    target: str
    sessions: list[Session]  # as calibration has left them
    legs: list[tuple[int, int]]  # those that are mutated, each with its session
    heuristics: list[str]
    plugin_heuristics: PluginHeuristics
    rules: list[str]
    command: list[str]  # without any secret
    digest: str
    cases: int | None  # None when the stages never run out
    silence: str  # how an unanswered leg is recognised
    learned: list[str]
    confirmed: int | None  # derived tokens that the target was seen to check; None if the sessions were settled before
    feedback: FeedbackKind
    words: int  # and numbers, from the target's file
    has_fork_server: bool
    untested: Sequence[Untested] = ()
    alternative: Alternative | None = None  # that calibration has taken


class Ended(NamedTuple):
    reason: Ending


# The rest is mail for a worker.


class SharedCases(NamedTuple):
    """What another worker has kept."""

    cases: Sequence[Case]


class SharedFinding(NamedTuple):
    """What another worker has confirmed."""

    finding: FindingRecord


class Lease(NamedTuple):
    """Cases of one strategy, to be played in order."""

    strategy: str
    numbers: range


class NoMoreWork(NamedTuple):
    """The run is over. The worker still finishes its findings."""
