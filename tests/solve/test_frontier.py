import platform
from importlib import metadata

import pytest

from fuzzproto.api.targets import check_solvable
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.solve.frontier import Frontier, Goal, ModuleInfo
from fuzzproto.transport.tcp import Tcp


def tries(frontier, goal):
    while frontier.wants(goal):
        frontier.tries[goal] += 1
    return frontier.tries[goal]


@pytest.mark.parametrize(
    ("side", "expected"),
    [(("own", 1), 3), (("own", 2), 0), (("own", 3), 1), (("own", 9), 0), (("libc", 1), 0), (b"w", 1)],
)
def test_only_what_may_be_unseen_is_tried(side, expected):
    frontier = Frontier({("own", 2), ("own", 3)})
    frontier.modules["own"] = ModuleInfo({1: 1, 2: 1, 3: 2}, {})
    assert tries(frontier, Goal(("own", 0), side)) == expected
    frontier.settled.add(Goal(("own", 5), side))
    assert tries(frontier, Goal(("own", 5), side)) == 0


@pytest.mark.parametrize(
    ("module", "name", "value", "needed"),
    [(metadata, "distributions", [], r"fuzzproto\[solve\]"), (platform, "machine", "aarch64", "Linux on x86-64")],
)
def test_it_says_what_it_needs(monkeypatch, module, name, value, needed):
    monkeypatch.setattr(module, name, lambda **_: value)
    target = TargetConfig(Settings(command=("server",)), Tcp("127.0.0.1", None, "127.0.0.1"))
    with pytest.raises(JobError, match=needed):
        check_solvable(target, "--solve")
