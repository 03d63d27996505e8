"""Tells the findings that are already known from the new ones."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.triage.finding import FindingRecord


class BaselineEntry(NamedTuple):
    kind: str
    signature: str


def lineless(signature: str) -> str:
    """Without the line number, which any edit above it changes."""
    return re.sub(r":\d+\)", ")", signature)


def _without_symptom(signature: str) -> str:
    """One bug can fail on its line in more than one way."""
    return re.sub(r"^[\w.-]+ in ", "", lineless(signature))


def known_among(findings: Sequence[FindingRecord], baseline: Sequence[BaselineEntry]) -> set[int]:
    """Each entry excuses one finding, so a second bug in a known function is still new."""
    left, known = list(baseline), set()
    for view in (str, lineless, _without_symptom):
        for finding in (finding for finding in findings if finding.id not in known):
            alike = (
                entry
                for entry in left
                if entry.kind == finding.kind and view(entry.signature) == view(finding.signature)
            )
            if entry := next(alike, None):
                left.remove(entry)
                known.add(finding.id)
    return known
