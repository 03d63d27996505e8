"""What counts as a leak: growth with each repeat that gets past any cache, and is not given back."""

import pytest

from fakes import FakeExecutor, named
from fuzzproto.process.footprint import Footprint, Leftovers, Resource, Timeout
from fuzzproto.triage.growth import GrowthMeter

SUSPECT = named(b"eve")


class Holder(FakeExecutor):
    """Holds `held(n)` of a resource after n suspect cases, and `per_clean` more for each other case."""

    def __init__(self, resource, held, per_clean=0, timeout=Timeout.NONE, kept=1.0):
        super().__init__()
        self.resource, self.held, self.per_clean, self.timeout, self.kept = resource, held, per_clean, timeout, kept
        self.has_waited = False

    def footprint(self):
        repeats = sum(case is SUSPECT for case in self.played)
        amount = self.held(repeats) + self.per_clean * (len(self.played) - repeats)
        amount = int(amount * (self.kept if self.has_waited else 1))
        if self.resource is Resource.MEMORY:
            return Footprint(memory=amount)
        return Footprint(**{self.resource.name.lower(): set(range(amount))})

    def leftovers(self, resource, before, now):
        return Leftovers(self.timeout, "a file")

    def observe(self, seconds):
        self.has_waited = True


def measured(target, survives=lambda played: True):
    meter = GrowthMeter(target, lambda case: target.run(case) and survives(len(target.played)), lambda: False)
    return meter.measure([SUSPECT], thorough=True)


@pytest.mark.parametrize(
    ("resource", "each", "least"),
    [(Resource.DESCRIPTORS, 1, 900), (Resource.TASKS, 2, 300), (Resource.MEMORY, 1 << 20, 512 << 20)],
)
def test_steady_growth_is_a_leak(resource, each, least):
    growth = measured(Holder(resource, lambda repeats: each * repeats))
    assert growth.resource is resource and least <= growth.amount == each * growth.repeats < 1.1 * least


@pytest.mark.parametrize(
    "target",
    [
        Holder(Resource.DESCRIPTORS, lambda repeats: min(repeats, 512)),
        Holder(Resource.TASKS, lambda repeats: min(repeats, 200)),
        Holder(Resource.MEMORY, lambda repeats: min(repeats, 256) << 20),
        Holder(Resource.MEMORY, lambda repeats: repeats << 20, per_clean=4096),
        Holder(Resource.TASKS, lambda repeats: repeats, kept=0.5),
        Holder(Resource.DESCRIPTORS, lambda repeats: repeats, timeout=Timeout.LONG),
    ],
    ids=["file cache", "thread pool", "memory cache", "garbage", "given back", "live sockets"],
)
def test_what_levels_off_or_may_be_given_back_is_no_leak(target):
    assert measured(target) is None


def test_a_target_that_dies_meanwhile_has_no_leak():
    target = Holder(Resource.DESCRIPTORS, lambda repeats: repeats)
    assert measured(target, lambda played: played < 400) is None and len(target.played) == 400
