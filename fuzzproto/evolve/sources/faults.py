"""Each kept case again, with one of the allocations, opens or writes that it causes made to fail."""

from collections import Counter
from collections.abc import Sequence

from fuzzproto.evolve.sources.base import Queue
from fuzzproto.process.probes.calls import Call
from fuzzproto.session.case import Case, Fallible, Fault

NAME = "failed-call"
_REPEATS = 3  # of a call in one place, since a loop may make thousands
_PAGE = 0xFFF  # the bits of an address that are the same after a restart
_WHOLE = 64  # calls of a kind, up to which all are tried for a recorded case; a wrapper makes them look alike


class Faults(Queue):
    def __init__(self, share: float) -> None:
        super().__init__(share)
        self._tried: set[tuple[int, ...]] = set()

    def study(self, case: Case, calls: Sequence[Call]) -> None:
        """A call is known by its place, by that of the one before it, and by how often those have come."""
        faults, is_recorded = [], not any(move.edits for move in case.moves)
        for number, kind in enumerate(Fallible):
            seen: Counter[tuple[int, ...]] = Counter()
            places = [call.caller & _PAGE for call in calls if call.callee == number]
            for ordinal, place in enumerate(zip([0, *places], places, strict=False), 1):
                seen[place] += 1
                key = (number, *place, seen[place])
                if (seen[place] <= _REPEATS and key not in self._tried) or (is_recorded and ordinal <= _WHOLE):
                    self._tried.add(key)
                    faults.append(Fault(kind, ordinal))
        self.add([case._replace(heuristic=NAME, fault=fault, planned=None) for fault in faults])
