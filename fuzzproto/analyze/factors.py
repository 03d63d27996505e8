"""Ranks the features that go with failure: Fisher's exact test, with Bonferroni's correction."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from fuzzproto.analyze.features import Feature

SIGNIFICANCE = 0.01  # the chance of naming any factor when failures are random
_MOST_FACTORS = 10
_COMPLEXITY_PENALTY = 0.01  # so that a contrived feature has to fit clearly better than a plain one


class Factor(NamedTuple):
    feature: str
    transactions: int
    failed: int
    others: int
    others_failed: int
    p: float  # after Bonferroni's correction


def rank(features: Iterable[Feature], failed: int, size: int) -> tuple[list[Factor], int]:
    """Returns the factors, and the number of features tested. `failed` has a bit for each transaction.

    Each factor's transactions are set aside before the next is sought, or one cause would fill the list by itself.
    """
    distinct: dict[int, Feature] = {}
    for feature in features:
        if feature.members not in distinct or feature.complexity < distinct[feature.members].complexity:
            distinct[feature.members] = feature
    factors: list[Factor] = []
    left = (1 << size) - 1
    while distinct and failed & left and len(factors) < _MOST_FACTORS:
        total, failures = left.bit_count(), (failed & left).bit_count()
        log_p = {
            members: _log_p((members & failed & left).bit_count(), (members & left).bit_count(), failures, total)
            for members in distinct
        }
        significant = [
            each for each in distinct.values() if math.exp(log_p[each.members]) * len(distinct) < SIGNIFICANCE
        ]
        if not significant:
            break
        name, _, members = min(
            significant, key=lambda each: log_p[each.members] * (1 - _COMPLEXITY_PENALTY * each.complexity)
        )
        having, failing = (members & left).bit_count(), (members & failed & left).bit_count()
        p = math.exp(log_p[members]) * len(distinct)
        factors.append(Factor(name, having, failing, total - having, failures - failing, p))
        left &= ~members
    return factors, len(distinct)


def _log_p(failing: int, having: int, failures: int, total: int) -> float:
    """The log of the chance that at least `failing` of those with a feature fail: the hypergeometric tail."""
    if failing * total <= having * failures:
        return 0.0
    passes = total - failures
    first = _log_choose(failures, failing) + _log_choose(passes, having - failing) - _log_choose(total, having)
    tail = term = 1.0
    for count in range(failing, min(having, failures)):
        term *= (failures - count) * (having - count) / ((count + 1) * (passes - having + count + 1))
        tail += term
        if term < 1e-9:
            break
    return first + math.log(tail)


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
