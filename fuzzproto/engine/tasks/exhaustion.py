"""Restarts a server before it runs out of descriptors, threads or mappings, and says once what grows.

Otherwise it would die of that in some unrelated place, with no case to blame.
"""

from collections.abc import Callable, Sequence

from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.result import Result
from fuzzproto.engine.tasks.base import Task
from fuzzproto.process.holdings import Holding

_RESTART_AT = 0.6  # of the room that the fresh server had
_FIRST_GAP, _LONGEST_GAP = 16, 512  # cases between two readings


class ExhaustionGuard(Task):
    def __init__(
        self, read: Callable[[], Sequence[Holding]], failures: FailureHandler, note: Callable[[str], None]
    ) -> None:
        self._read, self._failures, self._note = read, failures, note
        self._told: set[str] = set()
        self._fresh = {each.name: each.held for each in read()}
        self._restarts, self._cases, self._next_reading = failures.restarts, 0, _FIRST_GAP

    def on_results(self, first_number: int, results: Sequence[Result]) -> None:
        if self._restarts != self._failures.restarts:
            self._restarts, self._cases, self._next_reading = self._failures.restarts, 0, _FIRST_GAP
        self._cases += len(results)
        if self._cases < self._next_reading:
            return
        gap = min(_LONGEST_GAP, self._cases)
        for each in self._read():
            fresh = self._fresh.setdefault(each.name, each.held)
            growth, room = each.held - fresh, _RESTART_AT * (each.limit - fresh)
            if 0 < room < growth:
                self._restart(each, fresh)
                return
            if 0 < growth <= room:  # look again halfway to where it would be reached
                gap = min(gap, int((room - growth) * self._cases / growth / 2) + 1)
        self._next_reading = self._cases + gap

    def _restart(self, holding: Holding, fresh: int) -> None:
        if holding.name not in self._told:
            self._told.add(holding.name)
            self._note(
                f"the target's {holding.name} have grown from {fresh:,} to {holding.held:,} in {self._cases:,} cases, "
                "so it may leak them. It is restarted before they run out"
            )
        self._failures.check_target()
        self._failures.restart()
