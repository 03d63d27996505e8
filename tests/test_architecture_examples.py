"""The examples in docs/architecture.md work as they are written."""

import re
import socket
from pathlib import Path

import pytest

from fakes import TALK, fake_run, named, stage_context
from fuzzproto.config.settings import Settings
from fuzzproto.feedback.replies import ReplyFeedback
from fuzzproto.oracles import registry as oracles
from fuzzproto.stages import registry as stages
from fuzzproto.transport import registry as transports

PAGE = Path(__file__).parent.parent / "docs" / "architecture.md"


def example(name):
    (source,) = (
        block for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S) if f"class {name}" in block
    )
    module = {"__name__": __name__}
    exec(source, module)
    return module[name]


@pytest.mark.usefixtures("network")
def test_the_transport(monkeypatch):
    monkeypatch.setattr(transports, "TRANSPORTS", [*transports.TRANSPORTS, example("Abstract")])
    with socket.create_server("\0example", family=socket.AF_UNIX) as listener:
        stream = transports.parse_url("abstract:example").connector(Settings())()
        stream.send(b"hello")
        with listener.accept()[0] as accepted:
            assert accepted.recv(10) == b"hello"
        stream.discard()


def test_the_oracle(monkeypatch):
    monkeypatch.setattr(oracles, "ORACLES", [*oracles.ORACLES, example("LongReplyOracle")])
    run = fake_run(
        [named(b"ann"), named(b"all")], lambda messages, _: bytes(60_000) if b"all" in b"".join(messages) else None
    )
    assert [(each.oracle, each.reduced) for each in run.findings] == [("long-reply", True)]


@pytest.mark.parametrize(("name", "label"), [("DoublingStage", "doubled"), ("ReflectionStage", "reflected")])
def test_the_stages(name, label, monkeypatch):
    monkeypatch.setattr(stages, "STAGES", [example(name)])
    run = fake_run(stages.make_stages(stage_context(), [ReplyFeedback([TALK], True)], []).scheduler)
    assert label in {case.heuristic for case in run.executor.played}
