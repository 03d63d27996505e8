"""What the loop, calibration and triage need of a target in either role."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.process.footprint import Footprint, Leftovers, Resource, leftovers_of
from fuzzproto.process.target import Stack
from fuzzproto.replay.phases import SplitCase
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.recording import RenderListener
from fuzzproto.session.case import Case


class TargetLost(Exception):
    """A target that we did not start has failed, and has not come back."""


class RunOptions(NamedTuple):
    transcript: bool = False
    short_timeout: bool | None = None  # stop waiting for a hang early; by default, only where one is known


Execution = tuple[Case, Observation | None]  # without an observation if the case could not be played
PLAIN = RunOptions()
CaseSupply = Callable[[], Sequence[Case]]  # gives the next cases, which may be played at the same time


class Executor(ABC):
    history_size = 4096  # how many cases back the cause of a failure may lie
    plays_on_demand = True  # False if it has to wait for a client to come
    sees_process = True  # a crash shows by itself, without a probe

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.restart_seconds = 0.0
        self._hanging_legs: set[int] = set()

    @abstractmethod
    def run(self, case: Case, options: RunOptions = PLAIN) -> Observation: ...

    @abstractmethod
    def recover(self, hold: bool = False) -> None:
        """Makes sure that the next case meets a healthy target, and a fresh one if we can restart it.

        With `hold`, its next failure is kept for `stack`.
        """

    def run_batch(self, cases: Sequence[Case], options: RunOptions = PLAIN) -> list[Observation]:
        """At the same time, where that is possible."""
        return [self.run(case, options) for case in cases]

    def run_short(self, split: SplitCase, has_sibling: bool, goes_on: bool) -> Observation:
        """Plays a case in part, perhaps on the connection of the last. For the arguments, see `Series.steps`."""
        raise NotImplementedError

    def run_short_batch(
        self, cases: Sequence[Case], splits: Sequence[SplitCase | None], goes_on: bool
    ) -> list[Observation]:
        """A case without a split is played whole."""
        raise NotImplementedError

    def disconnect(self) -> None:
        """Closes a connection that `run_short` has kept open."""

    def run_next(self, supply: CaseSupply, options: RunOptions = PLAIN) -> list[Execution]:
        """Takes as many cases as it can play now, and returns those that are over, in the order of their taking."""
        cases = supply()
        if len(cases) == 1:
            return [(cases[0], self.run(cases[0], options))]
        return list(zip(cases, self.run_batch(cases, options), strict=True)) if cases else []

    @property
    def connections(self) -> int:
        """How many a server has had since we last started it, for whatever purpose. Zero if that is not known."""
        return 0

    @property
    def in_flight(self) -> int:
        """How many cases `run_next` is playing, and has not returned yet."""
        return 0

    def drain(self) -> list[Execution]:
        """Waits for the cases that are in flight."""
        return []

    def observe(self, wait: float) -> Observation:
        """What shows by itself within the wait, with no more traffic."""
        return Observation(Outcome.SUCCEEDED)

    def probe(self, options: RunOptions = PLAIN) -> Observation:
        """Asks whether the target is well. This is for when no next case would show that the last one did harm."""
        return Observation(Outcome.SUCCEEDED)

    def stack(self) -> Stack:
        """Of the failure just seen, if the target was recovered with `hold`."""
        return ()

    def footprint(self) -> Footprint:
        """Empty unless the target is a server that runs on this machine."""
        return Footprint()

    def leftovers(self, resource: Resource, before: Footprint, now: Footprint) -> Leftovers:
        return leftovers_of(resource, before, now)

    def expect_hang(self, leg: int) -> None:
        """A stall at this leg is likely a known hang from now on, and is not waited out."""
        self._hanging_legs.add(leg)

    def run_untraced(self, case: Case, variables: dict[str, str], patience: float, on_render: RenderListener) -> None:
        """Plays a case, unobserved, against a fresh target that another process is to trace and slow down."""
        raise NotImplementedError
