"""What earlier releases wrote, printed and offered still holds. tools/record_fixtures.py made a folder for each.

Never record one again to make a test pass. These tests use only the command and the names in `fuzzproto.__all__`.
"""

import json
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))


def load(path):
    return json.loads(path.read_text())


def variant(release, name, *values, quick):
    """Parameters for a test that takes `release` and more."""
    return pytest.param(release, *values, id=f"{release.name}-{name}", marks=[] if quick else [pytest.mark.slow])


def differences(released, now, path=""):
    """Where two JSON values differ, other than by new keys."""
    if isinstance(released, dict) and isinstance(now, dict):
        lost = [f"{path}.{key} is missing" for key in released if key not in now]
        pairs = [(released[key], now[key], f"{path}.{key}") for key in released if key in now]
    elif isinstance(released, list) and isinstance(now, list) and len(released) == len(now):
        lost, pairs = [], [(each, now[at], f"{path}[{at}]") for at, each in enumerate(released)]
    elif isinstance(released, float) and isinstance(now, float):  # statistics vary in their last digits by library
        return [] if now == pytest.approx(released, rel=1e-9, abs=0) else [f"{path} was {released}, is {now}"]
    else:
        return [] if type(released) is type(now) and released == now else [f"{path} was {released!r}, is {now!r}"]
    return lost + [line for pair in pairs for line in differences(*pair)]
