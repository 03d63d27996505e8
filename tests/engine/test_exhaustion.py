from types import SimpleNamespace

import pytest

from fuzzproto.engine.tasks.exhaustion import ExhaustionGuard
from fuzzproto.process.holdings import Holding


def watched(leak_per_case, cases=20_000):
    seen = SimpleNamespace(held=10, most=0, readings=0, restarts=0, notes=[], check_target=lambda: None)

    def restart():
        seen.held, seen.restarts = 10, seen.restarts + 1

    def read():
        seen.readings += 1
        return [Holding("descriptors", int(seen.held), 1024)]

    seen.restart = restart
    watch = ExhaustionGuard(read, seen, seen.notes.append)
    for number in range(cases):
        seen.held += leak_per_case
        seen.most = max(seen.most, seen.held)
        watch.on_results(number, [None])
    return seen


@pytest.mark.parametrize("leak", [0.1, 1, 20])
def test_a_leak_is_told_once_and_never_reaches_the_limit(leak):
    seen = watched(leak)
    assert 500 < seen.most < 700 and seen.restarts > 1 and len(seen.notes) == 1


def test_a_server_that_leaks_nothing_is_seldom_looked_at():
    seen = watched(0)
    assert (seen.restarts, seen.notes) == (0, []) and seen.readings < 50
