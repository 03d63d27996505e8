"""Finds the tokens that reach a dangerous call, a sink, and tries the heuristics that fit the call on those first."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count, islice
from operator import itemgetter

from fuzzproto.mutate.heuristics import integers, overflows, strings
from fuzzproto.mutate.heuristics.base import TokenHeuristic, is_open_value
from fuzzproto.mutate.sites import FieldSite
from fuzzproto.process.probes.calls import Call, Callee
from fuzzproto.session.case import Case, Focus, Move
from fuzzproto.session.model import Kind
from fuzzproto.stages.base import StageContext
from fuzzproto.stages.call_tracing import CallTraceStage
from fuzzproto.stages.discovery_buffer import SinkField

_OVERFLOWS = (overflows.LONG_RUN, overflows.EXACT_SIZE)
_NUMBERS = (integers.INTEGER, integers.WRONG_LENGTH)
# What a token is to a call, the gravest first: the heuristics for it, and its name.
_CONTENT = {
    Callee.FORMAT: ((strings.FORMAT_STRING,), "a format"),
    Callee.STRCPY: (_OVERFLOWS, "strcpy"),
    Callee.SPRINTF: (_OVERFLOWS, "sprintf"),
    Callee.MEMCPY: (_OVERFLOWS, "memcpy"),
}
_SIZES = {Callee.ALLOCATION: "an allocation's size", Callee.MEMCPY: "memcpy's size"}
_SHORTEST = 3  # a shorter value, or a smaller number, is found everywhere by chance
_FACTORS, _MOST_ADDED = (1, 2, 4, 8, 16), 2
_AT_ONCE = 8  # cases, before the next token has its turn


class SinkGuidedStage(CallTraceStage):
    share = 16.0
    keeps_share = True

    def __init__(self, context: StageContext) -> None:
        self._index, self._allowed, self._discoveries = context.index, context.plan.active, context.discoveries
        self._waiting: list[tuple[int, float, int, Iterator[Case]]] = []  # by round, and then the likeliest first
        self._order = count()
        self._known: set[SinkField] = set()

    @staticmethod
    def applies(context: StageContext) -> bool:
        return context.settings.trace_calls

    def next_cases(self, most: int) -> list[Case]:
        while self._waiting:
            turn, rank, order, cases = heapq.heappop(self._waiting)
            if some := list(islice(cases, min(most, _AT_ONCE))):
                heapq.heappush(self._waiting, (turn + 1, rank, order, cases))
                return some
        return []

    def on_calls(self, case: Case, calls: Sequence[Call]) -> None:
        distinct = {(call.callee, call.size, call.data) for call in calls}
        found = [
            (*reached, position, move, site)
            for position, move in enumerate(case.moves)
            for site in self._index[move.leg_id].message_site.sites
            for reached in self._reached(move, site, distinct)
        ]
        for rank, heuristics, name, position, move, site in sorted(found, key=itemgetter(0)):
            if (sink_field := SinkField(move.session, move.leg, site.token, name)) not in self._known:
                self._known.add(sink_field)
                self._discoveries.add_sink_field(sink_field)
                for later, heuristic in enumerate(each for each in heuristics if each in self._allowed):
                    cases = self._cases(case, Focus(position, site.token), site, heuristic)
                    heapq.heappush(self._waiting, (0, rank + 10 * later, next(self._order), cases))

    def _reached(
        self, move: Move, site: FieldSite, calls: set[tuple[Callee, int, bytes]]
    ) -> Iterator[tuple[float, Sequence[TokenHeuristic], str]]:
        """A call that gets the token alone counts for more than one that gets the whole message."""
        info, value = site.info, self._index[move.leg_id].value(move, site.token)
        decoded = info.codec.decode(value) if info.codec and info.kind is not Kind.CHECKSUM else None
        number = decoded[0] if decoded else 0
        is_traceable = is_open_value(info) and len(value) >= _SHORTEST
        for callee, size, data in calls:
            if is_traceable and callee in _CONTENT and value[:32] in data:
                is_passed_on = callee is Callee.MEMCPY and size > 2 * len(value)  # as from one buffer to the next
                if not is_passed_on:
                    yield list(_CONTENT).index(callee) + 1 - min(1, len(value) / size), *_CONTENT[callee]
            if number >= _SHORTEST and callee in _SIZES and _follows(size, number):
                yield len(_CONTENT) - 1 if size == number else len(_CONTENT), _NUMBERS, _SIZES[callee]

    def _cases(self, parent: Case, focus: Focus, site: FieldSite, heuristic: TokenHeuristic) -> Iterator[Case]:
        for change in heuristic.variants(site.info):
            yield self._index.varied(parent, heuristic.name, focus, change)


def _follows(size: int, number: int) -> bool:
    """Whether the size is that of so many elements, and perhaps a terminator."""
    return any(0 <= size - number * factor <= _MOST_ADDED * factor for factor in _FACTORS)
