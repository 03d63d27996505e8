"""Tells the findings that are already known from the new ones."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from fuzzproto.oracles.failure import Failure
from fuzzproto.process.target import without_runtime
from fuzzproto.triage.finding import FindingRecord
from fuzzproto.triage.former_signatures import was_named
from fuzzproto.triage.signature import signature


class BaselineEntry(NamedTuple):
    kind: str
    signature: str
    variants: tuple[str, ...] = ()


def baseline_entry(finding: FindingRecord) -> BaselineEntry:
    """A stored signature that names only a library's frames would excuse any bug that ends there."""
    stack = without_runtime(finding.stack)
    if stack != finding.stack and any(frame.own for frame in stack):
        restated = signature(Failure(finding.kind, finding.what), stack, finding.cases).text
        return BaselineEntry(finding.kind, restated, finding.variants)
    return BaselineEntry(finding.kind, finding.signature, finding.variants)


def lineless(signature: str) -> str:
    """Without the line number, which any edit above it changes."""
    return re.sub(r":\d+\)", ")", signature)


def _without_symptom(signature: str) -> str:
    """One bug can fail on its line in more than one way."""
    return re.sub(r"^[\w.-]+ in ", "", lineless(signature))


def _is_alike(view: Callable[[str], str], finding: FindingRecord, entry: BaselineEntry) -> bool:
    return not set(map(view, finding.signatures)).isdisjoint(map(view, (entry.signature, *entry.variants)))


def _is_former(finding: FindingRecord, entry: BaselineEntry) -> bool:
    return was_named(finding, entry.signature)


# The surest first.
_MATCHES: tuple[Callable[[FindingRecord, BaselineEntry], bool], ...] = (
    partial(_is_alike, str),
    partial(_is_alike, lineless),
    partial(_is_alike, _without_symptom),
    _is_former,
)


def known_among(findings: Sequence[FindingRecord], baseline: Sequence[BaselineEntry]) -> set[int]:
    """Each entry excuses one finding, so a second bug in a known function is still new."""
    left, known = list(baseline), set()
    for matches in _MATCHES:
        for finding in (finding for finding in findings if finding.id not in known):
            if entry := next((each for each in left if each.kind == finding.kind and matches(finding, each)), None):
                left.remove(entry)
                known.add(finding.id)
                # A baseline may list each variant as a finding, and those must not excuse other bugs.
                variants = set(finding.signatures) - {entry.signature}
                left = [each for each in left if each.kind != finding.kind or each.signature not in variants]
    return known
