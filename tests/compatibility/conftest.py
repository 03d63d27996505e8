import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import TARGETS


@pytest.fixture(scope="session")
def witness(tmp_path_factory):
    program = tmp_path_factory.mktemp("built") / "witness"
    subprocess.run(["cc", "-O1", "-w", "-pthread", "-o", program, Path(__file__).with_name("witness.c")], check=True)
    return str(program)


@pytest.fixture
def unpacked(release, network, monkeypatch, ledger, gauge, vault, filer, witness):
    """Makes the scratch folder what it was for the release, so that the recorded commands work as they stand."""
    monkeypatch.setenv("TZ", "UTC")
    shutil.copytree(release / "sessions", "sessions")
    for path in (*release.glob("*.yaml"), release / "baseline.json", TARGETS / "scripted.py"):
        shutil.copy(path, ".")
    for archive in (release / "runs").iterdir():
        shutil.unpack_archive(archive)
    for program in (ledger, gauge, vault, filer, witness):
        shutil.copy(program, ".")
