"""When a server that has grown slow is worth a restart."""

import pytest

from fuzzproto.engine.tasks.slowdown import SlowdownDetector


def restart_after(stretches, restart_seconds=0.1):
    """Each is the processor time that 100 cases cost. Returns the number of the one that calls for a restart."""
    spent = []
    detector = SlowdownDetector(100, lambda: sum(spent))
    for number, seconds in enumerate(stretches, 1):
        spent.append(seconds)
        if detector.is_worth_a_restart(100 * number, restart_seconds):
            return number
    return None


@pytest.mark.parametrize(
    ("stretches", "expected"),
    [
        ([1, 1.5, 1.9, 2.5, 3], 4),
        ([1, 1.9, 0.5, 1.9, 1.9], None),
        ([0.01, 0.03, 0.05], None),  # slower, but next to no time is lost
        ([1, -0.9, 3, 3, 7], 5),  # started anew in the second, so the third is the measure
    ],
)
def test_it_takes_twice_the_first_cost(stretches, expected):
    assert restart_after(stretches) == expected


def test_a_server_that_starts_slowly_is_kept_for_longer():
    assert restart_after([1, *[3] * 10], restart_seconds=10) == 7
