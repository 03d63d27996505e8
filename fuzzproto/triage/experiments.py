"""Tests what the cause of a reduced failure may claim, by playing variants of its cases."""

import math
from collections.abc import Callable
from enum import Enum, auto
from random import Random
from typing import NamedTuple

from fuzzproto.mutate.reduce import variants
from fuzzproto.mutate.reduce.reducer import Cases
from fuzzproto.replay.recording import Recording

_SIGNIFICANCE = 0.005
_MOST_ROUNDS, _MOST_ROUNDS_IN_VAIN = 400, 80

Fails = Callable[[Cases], bool]  # one replay


class SizeLimit(Enum):
    FROM = auto()  # one less passes, and one more fails
    EXACTLY = auto()  # one less, one more and twice as much all pass
    NOT_REACHED = auto()  # one less fails too, so the reduction was unlucky


class CauseFacts(NamedTuple):
    size: SizeLimit | None = None
    needs_wrap: bool = False  # of a length or count
    needs_gaps: bool = False  # it passes once the legs and lines that were left out are back


class _Variant(Enum):
    FAILS = auto()
    PASSES = auto()
    UNDECIDED = auto()


def cause_facts(cases: Cases, recording: Recording, fails: Fails, fails_anyhow: Fails, is_gradual: bool) -> CauseFacts:
    """`fails` looks for the same failure, and `fails_anyhow` for any of its kind. A gradual one has no sharp limit."""
    flat_legs = recording.flat_legs

    def compared(variant: Cases | None, test: Fails = fails) -> _Variant:
        return _Variant.UNDECIDED if variant is None or variant == cases else _compare(cases, variant, test)

    def with_size(new_size: Callable[[int], int], test: Fails) -> _Variant:
        return compared(variants.resized(cases, flat_legs, new_size), test)

    smaller = _Variant.UNDECIDED if is_gradual else with_size(lambda size: size - 1, fails)
    if smaller is _Variant.FAILS:
        return CauseFacts(SizeLimit.NOT_REACHED)
    # A model picks its answers by the request, so its legs have no order in which one could be missing.
    needs_gaps = (
        not recording.is_modelled and compared(variants.without_gaps(cases, recording.clean)) is _Variant.PASSES
    )
    if (
        compared(variants.only_wrapped_values(cases, flat_legs)) is _Variant.FAILS
        or compared(variants.saturated(cases, flat_legs)) is _Variant.PASSES
    ):
        return CauseFacts(None, True, needs_gaps)
    # A longer overflow often crashes somewhere else, which does not make its size exact.
    larger, limit = with_size(lambda size: size + 1, fails_anyhow), None
    if larger is _Variant.FAILS and (is_gradual or smaller is _Variant.PASSES):
        limit = SizeLimit.FROM
    elif smaller is larger is _Variant.PASSES and with_size(lambda size: 2 * size, fails_anyhow) is _Variant.PASSES:
        limit = SizeLimit.EXACTLY
    return CauseFacts(limit, False, needs_gaps)


def _compare(failing: Cases, variant: Cases, fails: Fails) -> _Variant:
    """Plays both until the variant fails, or Fisher's exact test says that its passing is no luck.

    That takes five rounds if the failure always comes, and needs no estimate of its rate if it does not.
    The order is shuffled, so that a failure which comes every other time cannot keep in step with it.
    """
    order, random, failures = [variant, failing], Random(0), 0
    for rounds in range(1, _MOST_ROUNDS + 1):
        for cases in order:
            if fails(cases):
                if cases is variant:
                    return _Variant.FAILS
                failures += 1
        if math.comb(rounds, failures) / math.comb(2 * rounds, failures) < _SIGNIFICANCE:
            return _Variant.PASSES
        if not failures and rounds == _MOST_ROUNDS_IN_VAIN:
            break
        random.shuffle(order)
    return _Variant.UNDECIDED
