import pytest

from fakes import PROFILE, WATCHED, named
from fuzzproto.execute.observation import Observation, TargetState
from fuzzproto.oracles.resources import ResourceOracle
from fuzzproto.process.target import Usage
from fuzzproto.replay.player import Outcome


@pytest.mark.parametrize(
    ("name", "seconds", "is_spike"),
    [(b"A" * 70_000, 1.4, True), (b"\n" * 70_000, 1.4, False), (b"\n" * 70_000, 5, True)],
    ids=["one line", "many lines", "many slow lines"],
)
def test_a_server_may_take_its_time_for_each_line(name, seconds, is_spike):
    seen = Observation(Outcome.REJECTED, target=TargetState(usage=Usage(cpu=seconds)))
    assert bool(ResourceOracle(WATCHED, PROFILE).judge(named(name), seen)) is is_spike
