"""Each kept case again, with one of the allocations, opens or writes that it causes made to fail."""

from collections import Counter
from collections.abc import Sequence

from fuzzproto.process.probes.calls import Call
from fuzzproto.session.case import Case, Fallible, Fault
from fuzzproto.stages.base import QueueStage, StageContext
from fuzzproto.stages.call_tracing import CallTraceStage

NAME = "failed-call"
_REPEATS = 3  # of a call from one address, since a loop may make thousands
_WHOLE = 64  # calls of a kind, up to which all are tried for a recorded case; a wrapper makes them look alike


class FaultInjectionStage(QueueStage, CallTraceStage):
    share = 2.0
    keeps_share = plays_singly = True

    def __init__(self, context: StageContext) -> None:
        super().__init__()
        self._tried: set[tuple[int, ...]] = set()

    @staticmethod
    def applies(context: StageContext) -> bool:
        return context.settings.fail_calls

    def on_calls(self, case: Case, calls: Sequence[Call]) -> None:
        """A call is known by its caller's address, by that of the one before it, and by how often those have come."""
        faults, is_recorded = [], not any(move.edits for move in case.moves)
        for number, kind in enumerate(Fallible):
            seen: Counter[tuple[int, ...]] = Counter()
            callers = [call.place for call in calls if call.callee == number]
            for ordinal, pair in enumerate(zip([0, *callers], callers, strict=False), 1):
                seen[pair] += 1
                key = (number, *pair, seen[pair])
                if (seen[pair] <= _REPEATS and key not in self._tried) or (is_recorded and ordinal <= _WHOLE):
                    self._tried.add(key)
                    faults.append(Fault(kind, ordinal))
        self.add([case._replace(heuristic=NAME, family=NAME, fault=fault, planned=None) for fault in faults])
