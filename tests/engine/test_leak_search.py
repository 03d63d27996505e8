"""How long the search for a leaking case may take."""

from unittest.mock import Mock

from fakes import CASE_SECONDS, FakeExecutor, named
from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.result import Result
from fuzzproto.engine.tasks.leak_search import LeakSearch
from fuzzproto.process.footprint import Footprint, Resource

HARMLESS, LEAKING = named(b"bob"), named(b"eve")


class SlowTarget(FakeExecutor):
    """Leaves a thread behind for each leaking case, until it has `most`."""

    def __init__(self, most):
        super().__init__()
        self.most = most

    def now(self):
        return CASE_SECONDS * len(self.played)

    def footprint(self):
        leaked = sum(case.connections == LEAKING.connections for case in self.played)
        return Footprint(tasks=set(range(min(leaked, self.most))))


def growths_found(target, cases):
    oracles = Mock(**{"judge.return_value": None})
    search = LeakSearch(target, oracles, Mock(restarts=0), Mock(), RunClock(lambda: False, target.now), Mock())
    search.on_results(1, [Result(case, target.run(case)) for case in cases])
    target.played[:] = [LEAKING]  # so that only the search counts
    search.tick()
    judged = (call.args for call in oracles.judge.call_args_list)
    return [(case.number, seen.target.growth.resource) for case, seen in judged if seen.target.growth]


def test_a_search_that_closes_in_is_finished_on_a_slow_target():
    target = SlowTarget(most=1000)
    assert growths_found(target, [HARMLESS] * 179 + [LEAKING]) == [(180, Resource.TASKS)]
    assert target.now() > 5


def test_a_search_that_sees_no_growth_is_given_up():
    target = SlowTarget(most=1)
    assert growths_found(target, [LEAKING] + [HARMLESS] * 999) == []
    assert 2 < target.now() < 2.1
