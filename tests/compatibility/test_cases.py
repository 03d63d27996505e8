"""With no feedback, a seed sends the bytes that it sent in a release, in the same order. witness.c takes them down."""

from pathlib import Path

import pytest

from compatibility import RELEASES, load, variant
from helpers import fuzzproto, report

pytestmark = pytest.mark.usefixtures("unpacked")
QUICK = ("lines", "frames", "grammar", "resumed", "serve-lines")


def first_missing(expected, heard):
    """Other connections may come between them, since calibration and liveness checks are free to change."""
    rest = iter(heard)
    return next((f"{at} of {len(expected)}: {each}" for at, each in enumerate(expected, 1) if each not in rest), None)


@pytest.mark.parametrize(
    ("release", "path"),
    [
        variant(release, path.stem, path, quick=path.stem in QUICK)
        for release in RELEASES
        for path in sorted((release / "sent").iterdir())
    ],
)
def test_a_seed_sends_the_same_cases(path):
    sent = load(path)
    fuzzproto(*sent["words"], status=0)
    connections = [line.split() for line in Path("heard").read_text().splitlines()]
    assert sent["heard"] and first_missing(sent["heard"], [digest for digest, _ in connections]) is None
    # This covers the cases whose bytes are the recording's, and leaves no room for extra ones.
    assert {row["name"]: row["cases"] for row in report(sent["folder"])["heuristics"]} == sent["heuristics"]
    if path.stem.endswith("batched"):
        overlapping = sum(int(others) >= 2 for _, others in connections[-1000:])
        assert overlapping > 500, "the cases were played one by one, so this says nothing about batches"
