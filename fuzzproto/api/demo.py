"""Fuzzes the bundled practice server from its bundled capture."""

import sys
import tempfile
from importlib.resources import files

from fuzzproto.api.fuzzing import FuzzRequest
from fuzzproto.config.settings import Settings
from fuzzproto.practice import DEFECTS
from fuzzproto.session.model import Side

_SECONDS = 20


def demo_request() -> FuzzRequest:
    settings = Settings(
        command=(sys.executable, "-I", "-S", str(files("fuzzproto.practice") / "server.py"), "{port}"),
        no_dissect=True,
        time=_SECONDS,
        findings=DEFECTS,
        seed=1,
        out=tempfile.mkdtemp(prefix="fuzzproto-demo-"),
    )
    return FuzzRequest([str(files("fuzzproto.captures") / "practice.pcap")], Side.CLIENT, settings)
