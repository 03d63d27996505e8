"""Divides the cases of fuzzproto's strategies among the engines, with no overlap and no gap."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fuzzproto.engine.messages import Lease
from fuzzproto.mutate.plan import turns_of
from fuzzproto.store.campaign import LeaseRow

_SMALLEST_LEASE = 400  # cases
_LEASES_AHEAD = 4  # times what was played between the last two top-ups


class WorkLeases:
    """An engine plays its leases in order, so the number that it has played says which those were."""

    def __init__(self, sizes: Mapping[str, int], played: Iterable[LeaseRow]) -> None:
        self._free = {strategy: deque([range(size)]) for strategy, size in sizes.items() if size}
        self._leased: defaultdict[str, deque[Lease]] = defaultdict(deque)
        self._pace: defaultdict[str, float] = defaultdict(float)
        for _, strategy, start, stop in sorted(played, key=lambda row: row.start):
            rest = self._free[strategy].pop()
            self._free[strategy] += (range(rest.start, start), range(stop, rest.stop))
        self._free = {strategy: deque(filter(None, parts)) for strategy, parts in self._free.items()}

    def is_spent(self, strategies: Iterable[str]) -> bool:
        return not any(self._leased.values()) and not any(map(self._free.get, strategies))

    def top_up(self, engine: str, strategies: Sequence[str]) -> Iterator[Lease]:
        leased, wanted = self._leased[engine], max(_SMALLEST_LEASE, int(_LEASES_AHEAD * self._pace[engine]))
        open_ones = [strategy for strategy in strategies if self._free.get(strategy)]
        if sum(len(each.numbers) for each in leased) < wanted:
            for strategy in open_ones:
                free = self._free[strategy]
                size = wanted * turns_of(strategy) // sum(map(turns_of, open_ones))
                leased.append(Lease(strategy, free[0][:size]))
                free[0] = free[0][size:]
                if not free[0]:
                    free.popleft()
                yield leased[-1]

    def played(self, engine: str, cases: int, seconds: float) -> Iterator[LeaseRow]:
        leased = self._leased[engine]
        self._pace[engine] = (self._pace[engine] + cases / max(seconds, 0.1)) / 2
        while cases:
            strategy, numbers = leased.popleft()
            done, rest = numbers[:cases], numbers[cases:]
            if rest:
                leased.appendleft(Lease(strategy, rest))
            cases -= len(done)
            yield LeaseRow(engine, strategy, done.start, done.stop)

    def take_back(self, engine: str) -> None:
        for strategy, numbers in reversed(self._leased.pop(engine, deque())):
            self._free[strategy].appendleft(numbers)
