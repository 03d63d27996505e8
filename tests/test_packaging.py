"""An editable install finds every package by itself, so only this notices one that a wheel would lack."""

from configparser import ConfigParser
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def test_setup_lists_every_package():
    setup = ConfigParser(interpolation=None)
    setup.read(ROOT / "setup.cfg")
    homes = dict(line.split(" = ") for line in setup["options"]["package_dir"].strip().splitlines())
    found = {
        ".".join((name, *module.parent.relative_to(ROOT / home).parts))
        for name, home in {"fuzzproto": "fuzzproto", **homes}.items()
        for module in (ROOT / home).rglob("*.py")
    }
    assert len(found) > 50 and found - set(setup["options"]["packages"].split()) == set()
