"""Notices when a client that used to come regularly has gone quiet."""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from statistics import median

from fuzzproto.execute.failure import Failure, FailureKind
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.case import Case

QUIET = Failure(FailureKind.HANG, "the client went quiet")
LEAST_QUIET = 5.0
_REMEMBERED = 16  # transactions
_LEAST_VISITS = 3
_SLACK = 10  # times its longest recent gap
_MOST_CLIENTS = 1000


@dataclass(slots=True, eq=False)
class Regular:
    last: float
    history: deque[tuple[Case, Transcript]] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    gaps: deque[float] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    leaves: deque[float] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))  # how long it was told to stay away
    is_missed: bool = False
    longest_absence: float = 0.0  # from which it came back

    @property
    def patience(self) -> float:
        return max(LEAST_QUIET, _SLACK * max(self.gaps, default=0), 2 * self.longest_absence)

    def is_excused(self, now: float) -> bool:
        """It was given longer leave than usual, such as a mutated lease time, and that has not run out."""
        return self.leaves[-1] > median(self.leaves) and now - self.last < self.leaves[-1]


class Regulars:
    def __init__(self) -> None:
        self._known: dict[Hashable, Regular] = {}  # the least recent first

    def came(self, client: Hashable, now: float) -> Regular:
        regular = self._known[client] = self._known.pop(client) if client in self._known else Regular(now)
        if regular.is_missed:
            regular.longest_absence = max(regular.longest_absence, now - regular.last)
        else:
            regular.gaps.append(now - regular.last)
        regular.last, regular.is_missed = now, False
        if len(self._known) > _MOST_CLIENTS:
            del self._known[next(iter(self._known))]
        return regular

    def overdue(self, now: float) -> Iterator[Regular]:
        for regular in self._known.values():
            if (
                not regular.is_missed
                and len(regular.history) >= _LEAST_VISITS
                and now - regular.last > regular.patience
            ):
                yield regular
