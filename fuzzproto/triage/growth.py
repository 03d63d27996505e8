"""Repeats cases to see whether something in the target grows with each repeat, and never levels off."""

from collections.abc import Callable, Sequence

from fuzzproto.execute.executor import Executor
from fuzzproto.execute.observation import Growth
from fuzzproto.process.footprint import Footprint, Resource, Timeout
from fuzzproto.session.case import Case, clean_case

_WARM_UP, _FIRST_ROUND, _CONTROL = 8, 24, 256  # repeats
_MIB = 1 << 20
# A cache or a pool levels off before it has grown by so much. A quick test gets past only the small ones.
# The descriptors stay below 1,024, at which a server that uses select() fails.
_BEYOND_CACHES = {Resource.TASKS: 300, Resource.DESCRIPTORS: 900, Resource.MEMORY: 512 * _MIB}
_BEYOND_SMALL_CACHES = {Resource.TASKS: 40, Resource.DESCRIPTORS: 80, Resource.MEMORY: 16 * _MIB}
_LEAST_RATE = {Resource.TASKS: 0.5, Resource.DESCRIPTORS: 0.5, Resource.MEMORY: 256.0}  # for each repeat
_MEMORY_REPEATS, _QUICK_MEMORY_REPEATS = 5000, 160  # which do for memory that grows too slowly to get beyond a cache
_WAITS = {Timeout.NONE: 1.0, Timeout.SHORT: 5.0}  # seconds in which nothing may be given back
_MOST_CLEAN_RATE = 512  # bytes; more than that is garbage that has yet to be collected, or stored data
_SLOWING = 0.5  # of the first rate
_NOISE = 0.02


class _GaveUp(Exception):
    """The target has failed, or the time is up."""


class GrowthMeter:
    def __init__(self, executor: Executor, survives: Callable[[Case], bool], out_of_time: Callable[[], bool]) -> None:
        """`survives` plays a case."""
        self._executor, self._survives, self._out_of_time = executor, survives, out_of_time

    def change(self, resource: Resource, cases: Sequence[Case], repeats: int = 1) -> int | None:
        """None if they could not all be played."""
        before = self._executor.footprint().amount(resource)
        try:
            return self._repeat(cases, repeats).amount(resource) - before
        except _GaveUp:
            return None

    def measure(self, cases: Sequence[Case], thorough: bool) -> Growth | None:
        try:
            # First, since a garbage collector's heap grows with anything until it has been filled once.
            clean_rate = self._clean_memory_rate(cases[-1].session) if thorough else 0.0
            start = self._repeat(cases, _WARM_UP)
            now = self._repeat(cases, _FIRST_ROUND)
            resource = next(
                (each for each in Resource if _rate(each, start, now, _FIRST_ROUND) >= _LEAST_RATE[each]), None
            )
            if resource is Resource.MEMORY and clean_rate > _MOST_CLEAN_RATE:
                return None
            growth = self._follow(resource, cases, start, now, thorough) if resource else None
        except _GaveUp:
            return None
        return growth and growth._replace(clean_amount=clean_rate * growth.repeats)

    def _follow(
        self, resource: Resource, cases: Sequence[Case], start: Footprint, now: Footprint, thorough: bool
    ) -> Growth | None:
        """In ever longer rounds, for as long as it keeps growing."""
        goal, repeats = (_BEYOND_CACHES if thorough else _BEYOND_SMALL_CACHES)[resource], _FIRST_ROUND
        if resource is Resource.DESCRIPTORS:
            goal = min(goal, now.spare_descriptors - _FIRST_ROUND)
        most = _MEMORY_REPEATS if thorough else _QUICK_MEMORY_REPEATS
        is_bounded = resource is Resource.MEMORY and not (thorough and now.defers_freeing)
        while (amount := now.amount(resource) - start.amount(resource)) < goal and not (is_bounded and repeats >= most):
            rate = amount / repeats
            more = max(_WARM_UP, min(repeats, round((goal - amount) / rate)))
            before, now = now, self._repeat(cases, more)
            if _rate(resource, before, now, more) < max(_LEAST_RATE[resource], _SLOWING * rate):
                return None
            repeats += more
        if not thorough:
            return Growth(resource, amount, repeats)
        leftovers = self._executor.leftovers(resource, start, now)
        if leftovers.timeout not in _WAITS or not self._lasts(resource, now, amount, _WAITS[leftovers.timeout]):
            return None
        return Growth(resource, amount, repeats, leftovers.example)

    def _lasts(self, resource: Resource, reached: Footprint, amount: int, seconds: float) -> bool:
        self._executor.observe(seconds)
        return reached.amount(resource) - self._executor.footprint().amount(resource) <= _NOISE * amount

    def _clean_memory_rate(self, session: int) -> float:
        clean = [clean_case(session, self._executor.profile.recording.clean[session])]
        start = self._repeat(clean, _FIRST_ROUND)
        return _rate(Resource.MEMORY, start, self._repeat(clean, _CONTROL), _CONTROL)

    def _repeat(self, cases: Sequence[Case], repeats: int) -> Footprint:
        for case in list(cases) * repeats:
            if self._out_of_time() or not self._survives(case):
                raise _GaveUp
        return self._executor.footprint()


def _rate(resource: Resource, before: Footprint, after: Footprint, repeats: int) -> float:
    return (after.amount(resource) - before.amount(resource)) / repeats
