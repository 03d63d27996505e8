"""Recognises the signature that an earlier release gave to a finding, since baselines hold those."""

import re

from fuzzproto.triage.finding import FindingRecord
from fuzzproto.triage.signature import mutation_sites

_MANAGED_SOURCE = re.compile(r"\.(go|rs|java|kt|scala|[cm]?js|ts):\d+$")
_GO_HEADING = re.compile(r" in (panic|[\d.]+|\[[\da-f:]+\])$")
_RUST_ABORT = re.compile(r"SIGABRT in (std::|panic_abort::|__rust|rust_panic)")


def was_named(finding: FindingRecord, signature: str) -> bool:
    top = next((frame for frame in finding.stack if frame.own), None)
    is_managed = bool(top and _MANAGED_SOURCE.search(top.place))
    what, _, site = signature.partition(" after ")
    if site:  # its report was not read, or it is an orderly exit
        if signature.startswith("exit status 0 "):
            return finding.signature == what
        is_alike = what == finding.what or (is_managed and what.startswith("exit status "))
        return bool(top) and is_alike and site in mutation_sites(finding.cases)
    if top and ".go:" in top.place and _GO_HEADING.search(signature):  # it was taken for a report of UBSan
        return signature.startswith(finding.what)
    if top and ".rs:" in top.place and _RUST_ABORT.match(signature):
        return True
    _, _, frames = signature.partition(" in ")
    return bool(frames) and _lists_other_frames(finding, frames.split(" < "))


def _lists_other_frames(finding: FindingRecord, names: list[str]) -> bool:
    """Whether these are frames of its stack, of which some are now skipped, or the other way round."""
    stack, depths = finding.stack, [-1]
    for name in names:
        function = name.rpartition(" (")[0] if name.endswith(")") else name
        spellings = {name, function} - {""}
        later = (at for at in range(depths[-1] + 1, len(stack)) if (stack[at].function or stack[at].place) in spellings)
        if (depth := next(later, None)) is None:
            return False
        depths.append(depth)
    if left_out := [frame for frame in stack[: depths[1]] if frame.own]:
        # Of a sanitizer's stack, a shared library without source lines was left out. Otherwise it is a caller's bug.
        return not finding.what.startswith("SIG") and all(".so" in frame.place for frame in left_out)
    return not all(stack[depth].own for depth in depths[1:])
