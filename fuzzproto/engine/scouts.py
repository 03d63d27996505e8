"""With several workers, the first does all the triage, so there is one list of findings. The others are its scouts."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from fuzzproto.execute.executor import Executor
from fuzzproto.execute.failure import Failure, FailureKind
from fuzzproto.session.case import Case
from fuzzproto.store.records import Ending
from fuzzproto.triage.examine import Triage
from fuzzproto.triage.signature import marks

_TOLD_IN_FULL = 3


class Seat(NamedTuple):
    """A worker's place among the others."""

    place: int = 0
    workers: int = 1
    started: float | None = None  # when the first began, by the monotonic clock

    def share(self, cases: int) -> int:
        return len(range(self.place, cases, self.workers))

    def tag(self, number: int, first: int) -> int:
        """A number that no other worker uses for a case. `first` is where they all began to count."""
        return number if number < first else first + (number - first) * self.workers + self.place


class Suspect(NamedTuple):
    """From a scout to the first worker."""

    failure: Failure
    history: Sequence[Case]


class Shared(NamedTuple):
    """What another worker has kept."""

    cases: Sequence[Case]


class Assigned(NamedTuple):
    """From a campaign's manager: cases of one strategy, to be played in order."""

    strategy: str
    numbers: range


class Waiting(NamedTuple):
    """The first worker has stopped fuzzing, and now only takes suspects."""

    reason: Ending


class Alone(NamedTuple):
    """No more work will come from others: the scouts have all ended, or the campaign has."""


class Informer(Triage):
    """Stands in for a scout's triage."""

    def __init__(self, executor: Executor, publish: Callable[[object], None]) -> None:
        super().__init__(executor, publish, ())
        self._told: Counter[Hashable] = Counter()

    def recognises(self, failure: Failure, case: Case) -> bool:
        """One that is familiar goes on without the cases before it, to be counted."""
        _, mark = marks(failure, case)
        self._told[mark] += 1
        if is_familiar := self._told[mark] > _TOLD_IN_FULL:
            self._publish(Suspect(failure, [case]))
        return is_familiar

    def examine(self, failure: Failure, history: Sequence[Case], seconds: float) -> None:
        if failure.kind is FailureKind.HANG:
            self._executor.hanging_legs.add(history[-1].leg if failure.stalled_at is None else failure.stalled_at)
        self._publish(Suspect(failure, history))
