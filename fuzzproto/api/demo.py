"""Fuzzes the bundled practice server from its bundled capture."""

import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from fuzzproto.api.inputs import Choice, Notify, load_seeds
from fuzzproto.api.jobs import FuzzRequest
from fuzzproto.api.targets import TargetOptions
from fuzzproto.engine.fuzz import Limits
from fuzzproto.mutate.plan import PlanSettings
from fuzzproto.practice import DEFECTS

_SECONDS = 25


def demo_request(note: Notify) -> FuzzRequest:
    capture = str(files("fuzzproto.captures") / "practice.pcap")
    command = (sys.executable, "-I", "-S", str(files("fuzzproto.practice") / "server.py"), "{port}")
    return FuzzRequest(
        [capture],
        load_seeds([capture], Choice(dissect=False), note),
        TargetOptions(command=command),
        PlanSettings(seed=1),
        Limits(seconds=_SECONDS, findings=DEFECTS),
        Path(tempfile.mkdtemp(prefix="fuzzproto-demo-")),
    )
