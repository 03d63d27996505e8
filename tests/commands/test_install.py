"""The demo runs outside the checkout, however fuzzproto was installed. These take the last commit."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.installs
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from(source, tmp_path):
    def run(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    run(sys.executable, "-m", "venv", "venv")
    package = f"git+file://{ROOT}"
    if source == "wheel":
        run("venv/bin/pip", "wheel", "-q", "--no-deps", package)
        (package,) = tmp_path.glob("*.whl")
    run("venv/bin/pip", "install", "-q", package)
    assert "6 findings" in run(ROOT / "tools/private", "venv/bin/fuzzproto", "demo")
