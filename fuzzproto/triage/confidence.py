"""How often a failure has to be tried before its absence means something."""

import math
from typing import NamedTuple

from fuzzproto.triage.finding import FindingRecord

MISS_CHANCE = 1e-4
_BOUND_ERROR = 0.01
_RAREST = 0.01  # the rate that is assumed when the replays give no higher bound
_SECONDS, _INTERMITTENT_SECONDS = 10.0, 60.0


class TryBudget(NamedTuple):
    """`tries` would miss a finding less often than MISS_CHANCE. After `seconds`, fewer have to do."""

    tries: int
    seconds: float
    is_measured: bool  # otherwise the rate behind `tries` is only assumed
    is_intermittent: bool


def try_budget(finding: FindingRecord) -> TryBudget:
    # The first replay is no sample: it is the one that was picked because it failed.
    rate = lower_bound(finding.recurred - 1, finding.replays - 1)
    is_intermittent = finding.recurred < finding.replays
    seconds = _INTERMITTENT_SECONDS if is_intermittent else _SECONDS
    return TryBudget(tries_for(max(rate, _RAREST), MISS_CHANCE), seconds, rate >= _RAREST, is_intermittent)


def tries_for(rate: float, miss_chance: float) -> int:
    return math.ceil(math.log(miss_chance) / math.log(1 - rate))


def rate_ruled_out(tries: int) -> float:
    """The lowest rate at which so many tries would all pass less often than MISS_CHANCE."""
    return 1 - math.pow(MISS_CHANCE, 1 / tries)


def lower_bound(failed: int, replays: int) -> float:
    """The one-sided Clopper-Pearson bound on a failure's rate."""
    if failed <= 0:
        return 0.0
    low, high = 0.0, 1.0
    for _ in range(30):
        rate = (low + high) / 2
        fewer = sum(
            math.comb(replays, count) * rate**count * (1 - rate) ** (replays - count) for count in range(failed)
        )
        low, high = (rate, high) if 1 - fewer < _BOUND_ERROR else (low, rate)
    return low
