"""Where a token holds one operand of a comparison that has failed, puts the other operand there."""

from collections.abc import Iterator, Sequence

from fuzzproto.process.probes.calls import Call, Callee
from fuzzproto.session.case import Case, Focus
from fuzzproto.session.edits import Splice
from fuzzproto.stages.base import QueueStage, StageContext
from fuzzproto.stages.call_tracing import CallTraceStage

NAME = "operand"
_SHORTEST = 2  # a single byte is found everywhere by chance
_MOST_CASES = 256  # from one traced case


class OperandStage(QueueStage, CallTraceStage):
    share = 2.0

    def __init__(self, context: StageContext) -> None:
        super().__init__()
        self._index = context.index
        self._tried: set[tuple[object, ...]] = set()

    @staticmethod
    def applies(context: StageContext) -> bool:
        return context.settings.trace_calls and context.is_guided and context.plan.guided_weights[NAME] > 0

    def on_calls(self, case: Case, calls: Sequence[Call]) -> None:
        pairs: dict[tuple[bytes, bytes, int], None] = {}
        for call in (call for call in calls if call.callee is Callee.COMPARISON):
            one, other = call.data[: call.size], call.data[call.size :]
            pairs |= {(one.lower(), other, call.place): None, (other.lower(), one, call.place): None}
        self.add([child for _, child in zip(range(_MOST_CASES), self._cases(case, list(pairs)), strict=False)])

    def _cases(self, parent: Case, pairs: Sequence[tuple[bytes, bytes, int]]) -> Iterator[Case]:
        for position, move in enumerate(parent.moves):
            fields = self._index[move.leg_id]
            for site in fields.values:
                value = fields.value(move, site.token).lower()  # the target may have changed its case
                for seen, wanted, place in pairs:
                    span, key = _span_of(seen, value), (move.leg_id, site.token, wanted, place)
                    if span and key not in self._tried:
                        self._tried.add(key)
                        change = Splice(wanted, len(wanted), *span)
                        yield self._index.varied(parent, NAME, Focus(position, site.token), change)


def _span_of(operand: bytes, value: bytes) -> tuple[int, int] | None:
    """An operand may also run on past the token's end, into the rest of the message."""
    if operand == value or (len(value) >= _SHORTEST and operand.startswith(value)):
        return 0, len(value)
    at = value.find(operand) if len(operand) >= _SHORTEST else -1
    return (at, at + len(operand)) if at >= 0 else None
