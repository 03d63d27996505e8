"""How often `repro` tries, and what it then says, against a fake executor."""

import math
from itertools import count

import pytest

from fakes import PROFILE, WATCHED, FakeClock, FakeExecutor, crash, named
from fuzzproto.engine.jobs.repro import reproduce
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.oracles.registry import Oracles
from fuzzproto.report.replay_text import repro_text
from fuzzproto.triage.confidence import MISS_CHANCE, lower_bound, try_budget
from fuzzproto.triage.finding import FindingRecord


def finding(recurred, replays):
    cases = (named(b"!"),)
    return FindingRecord(
        1, FailureKind.CRASH, "SIGSEGV", "SIGSEGV", "", False, True, cases, recurred=recurred, replays=replays
    )


def tried(record, server, restart_seconds=0.0):
    clock = FakeClock()

    class Restarting(FakeExecutor):
        def recover(self, hold=False):
            clock.now += restart_seconds
            super().recover(hold)

    executor = Restarting(server, clock)
    executor.restart_seconds = restart_seconds
    return reproduce(executor, Oracles(WATCHED, PROFILE), record, clock)


def fixed(messages, memory):
    return None


def every(nth):
    plays = count(1)
    return lambda messages, memory: None if next(plays) % nth else crash()


def test_the_bound_is_clopper_and_pearsons():
    assert lower_bound(4, 4) == pytest.approx(0.01**0.25)
    assert lower_bound(1, 10) == pytest.approx(1 - 0.99**0.1, rel=1e-4)


@pytest.mark.parametrize("replays", [1, 2, 5, 20, 60])
def test_a_failure_is_missed_less_than_once_in_10_000_however_lucky_its_replays_were(replays):
    tries = [try_budget(finding(1 + failed, replays)).tries for failed in range(replays)]
    for rate in (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9):
        chances = [math.comb(replays - 1, n) * rate**n * (1 - rate) ** (replays - 1 - n) for n in range(replays)]
        assert sum(chance * (1 - rate) ** each for chance, each in zip(chances, tries, strict=True)) < MISS_CHANCE


@pytest.mark.parametrize(("recurred", "replays", "nth"), [(5, 5, 20), (1, 5, 500), (1, 1, 100), (0, 2, 100)])
def test_a_failure_that_comes_seldom_comes_back(recurred, replays, nth):
    assert tried(finding(recurred, replays), every(nth)).signature


def test_a_reliable_failure_that_is_fixed_takes_few_tries():
    result = tried(finding(5, 5), fixed)
    assert (result.signature, result.tries) == ("", 25)
    assert "less than once in 10,000" in list(repro_text(result, None))[-1].plain


def test_with_slow_restarts_it_stops_in_time_and_says_how_sure_it_is():
    result = tried(finding(1, 1), fixed, restart_seconds=2.0)
    said = list(repro_text(result, None))[-1].plain
    assert said == "  It was tried 5 times. It may still be there if it comes in less than 85% of replays."


def test_with_slow_restarts_the_remaining_tries_share_one_target():
    assert tried(finding(1, 1), every(100), restart_seconds=2.0).signature
