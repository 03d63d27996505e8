"""Each worker counts its own cases. The run numbers them all in the order in which they are reported."""

from bisect import bisect
from collections.abc import Sequence

from fuzzproto.session.case import Case
from fuzzproto.store.records import StatsUpdate

_UNKNOWN = -1


class CaseNumbers:
    """For one worker, since it was last started. Its numbers begin where the run's stood then."""

    def __init__(self) -> None:
        self._firsts: list[int] = []  # of each update, by the worker's count
        self._shifts: list[int] = []  # what has to be added to the numbers of that update
        self._counted = 0

    def renumbered(self, update: StatsUpdate, first: int) -> StatsUpdate:
        shift = first - update.first
        if not self._shifts or shift != self._shifts[-1]:
            self._firsts.append(update.first)
            self._shifts.append(shift)
        self._counted = update.first + len(update.outcomes)
        transcripts = {number + shift: transcript for number, transcript in update.transcripts.items()}
        return update._replace(first=first, transcripts=transcripts)

    def knows(self, cases: Sequence[Case]) -> bool:
        return all(case.number < self._counted for case in cases)

    def with_run_numbers(self, cases: Sequence[Case], predict: bool) -> tuple[Case, ...]:
        """With `predict`, no other worker's cases can come before those that have not been reported yet."""
        return tuple(case._replace(number=self._run_number(case.number, predict)) for case in cases)

    def _run_number(self, own: int, predict: bool) -> int:
        if not (after := bisect(self._firsts, own)):
            return own  # it is from before this worker began
        return own + self._shifts[after - 1] if own < self._counted or predict else _UNKNOWN
