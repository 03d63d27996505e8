"""Fuzzes the bundled practice server from its bundled capture."""

import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from fuzzproto.api.fuzzing import FuzzRequest
from fuzzproto.api.inputs import Choice
from fuzzproto.api.options import TargetOptions
from fuzzproto.engine.limits import Limits
from fuzzproto.practice import DEFECTS

_SECONDS = 20


def demo_request() -> FuzzRequest:
    capture = str(files("fuzzproto.captures") / "practice.pcap")
    command = (sys.executable, "-I", "-S", str(files("fuzzproto.practice") / "server.py"), "{port}")
    return FuzzRequest(
        [capture],
        TargetOptions(command=command),
        Limits(seconds=_SECONDS, findings=DEFECTS),
        Choice(dissect=False),
        {"seed": 1},
        Path(tempfile.mkdtemp(prefix="fuzzproto-demo-")),
    )
