from collections import Counter
from itertools import islice

from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.sites import Seeds
from fuzzproto.parallel.campaign.leases import WorkLeases
from fuzzproto.session.model import Side
from helpers import session

SIZES = {"library": 2345, "cyclic": 617}
STEPS = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["play", "lose", "resume"]), st.integers(0, 500)))


@given(STEPS)
def test_every_case_is_played_once_whatever_is_lost(steps):
    leases, log, held = WorkLeases(SIZES, ()), [], {name: [] for name in "abc"}
    played = Counter()
    for name, what, cases in [*steps, *[(name, "play", 500) for name in "abc"] * 10]:
        held[name] += [(lease.strategy, number) for lease in leases.top_up(name, SIZES) for number in lease.numbers]
        if what == "play":
            done, held[name] = held[name][:cases], held[name][cases:]
            played.update(done)
            log += (rows := list(leases.played(name, len(done), 0.25)))
            assert done == [(row.strategy, number) for row in rows for number in range(row.start, row.stop)]
        elif what == "lose":
            leases.take_back(name)
            held[name] = []
        else:
            leases, held = WorkLeases(SIZES, log), {name: [] for name in "abc"}
    assert played == Counter((strategy, number) for strategy, size in SIZES.items() for number in range(size))
    assert leases.is_spent(SIZES)


def test_the_strategies_together_are_the_plan():
    seeds = Seeds([session(b">NAME bob\n", b"<ok\n")], Side.CLIENT, False)
    plan = Plan(seeds, PlanSettings(strategies=("library", "cyclic"), sizes=range(1, 30)))
    cases = [
        case
        for strategy, size in plan.sizes.items()
        for start in range(0, size, 97)
        for case in plan.cases_of(strategy, range(start, start + 97))
    ]
    assert sorted(cases, key=lambda case: case.planned) == list(islice(plan.cases(), plan.total))
