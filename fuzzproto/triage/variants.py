"""Decides whether two failures with different stacks show one defect.

A wrong merge hides a bug, so each rule needs a shared place in the code or a shared buffer, and more evidence besides.
"""

import re
from typing import NamedTuple

from fuzzproto.mutate.reduce.growth import edits_of, is_size
from fuzzproto.process.target import Frame
from fuzzproto.session.render import FlatLegs
from fuzzproto.triage.cause import shared_sites
from fuzzproto.triage.finding import FindingRecord
from fuzzproto.triage.signature import short_frame

_OVERSIZED = 64  # bytes by which a token grows
# After these, the line that failed may only have been handed a bad pointer or size.
_MEMORY_FAULT = re.compile(r"SIG(?!FPE)|SEGV|BUS|ABRT|ILL|[a-z]+(-[a-z]+)+$")
# A function of such a name fails on behalf of its caller.
_FAILS_FOR_CALLER = re.compile(
    r"(^|[_.:])(die|fatal|panic|fail|abort|bug|bail|error|raise|throw|assert|check|require|ensure|expect|must)f?$",
    re.IGNORECASE,
)


class _Change(NamedTuple):
    """What a finding's cases do to the session."""

    is_size: bool
    value: bytes | None = None  # what its only edit puts in, unless that is about size


class _Causes(NamedTuple):
    ours: _Change
    theirs: _Change
    share_a_token: bool  # and change it in the same way


def are_variants(new: FindingRecord, old: FindingRecord, new_legs: FlatLegs, old_legs: FlatLegs) -> bool:
    if not are_related(new, old):
        return False
    ours, theirs = new.access, old.access
    if ours and theirs and ours.buffer == theirs.buffer:
        if ours.is_freed or _share_a_line(new, old):
            return True
        causes = _causes(new, old, new_legs, old_legs)
        return causes is not None and _is_one_overrun(new, old, causes)
    if ours and theirs and ours.is_overrun and theirs.is_overrun:  # a helper that is given two buffers
        return False
    causes = _causes(new, old, new_legs, old_legs)
    return causes is not None and _is_one_faulty_line(new, old, causes)


def are_related(new: FindingRecord, old: FindingRecord) -> bool:
    """Whether their causes are worth comparing."""
    if new.kind is not old.kind or not (new.confirmed and old.confirmed and _own(new) and _own(old)):
        return False
    return _share_a_line(new, old) or bool(new.access and old.access and new.access.buffer == old.access.buffer)


def overrun_two_buffers(new: FindingRecord, old: FindingRecord) -> bool:
    """For equal signatures, which do not show that one function calls a helper from two lines."""
    ours, theirs = new.access, old.access
    if not (ours and theirs and ours.is_overrun and theirs.is_overrun):
        return False
    return ours.buffer != theirs.buffer and _own(new)[1:2] != _own(old)[1:2]


def _is_one_overrun(new: FindingRecord, old: FindingRecord, causes: _Causes) -> bool:
    """For two lines that misuse one buffer."""
    assert new.access and old.access
    if not (new.access.is_overrun and old.access.is_overrun) or new.access.is_write != old.access.is_write:
        return False
    top = _own(new)[0]
    if not top.function or top.function != _own(old)[0].function:
        # A string that has lost its terminator fails in every function that reads it.
        return not new.access.is_write and causes.share_a_token and causes.ours.is_size
    if causes.share_a_token:
        return True
    # A loop runs off the end in whichever of its branches is taken there. Two calls of strcpy are two defects, and
    # so is an index that only happens to point at the end.
    has_loop = new.stack[0].own or old.stack[0].own
    return has_loop and causes.ours.value is None and causes.theirs.value is None


def _is_one_faulty_line(new: FindingRecord, old: FindingRecord, causes: _Causes) -> bool:
    """For one line under different callers."""
    if _FAILS_FOR_CALLER.search(_own(new)[0].function.partition("(")[0]):
        return False
    if causes.share_a_token:
        return True
    if new.what != old.what or causes.ours.is_size != causes.theirs.is_size:
        return False
    if _MEMORY_FAULT.match(new.what) and not any("assert_fail" in frame.function for frame in new.stack):
        return causes.ours.value is not None and causes.ours.value == causes.theirs.value
    return True


def _own(finding: FindingRecord) -> list[Frame]:
    return [frame for frame in finding.stack if frame.own]


def _share_a_line(new: FindingRecord, old: FindingRecord) -> bool:
    """Without a name, a frame may be that of a static C library's `abort`."""
    return any(
        (top.function or new.access) and f" in {short_frame(top)} <" in f"{signature} <"
        for top, other in ((_own(new)[0], old), (_own(old)[0], new))
        for signature in other.signatures
    )


def _causes(new: FindingRecord, old: FindingRecord, new_legs: FlatLegs, old_legs: FlatLegs) -> _Causes | None:
    """None until both are reduced far enough to say."""
    if not all(finding.reduced or len(edits_of(finding.cases)) == 1 for finding in (new, old)):
        return None
    shared = shared_sites(new.cases, old.cases, new_legs, old_legs)
    return _Causes(_change(new, new_legs), _change(old, old_legs), any(ours == theirs for ours, theirs in shared))


def _change(finding: FindingRecord, flat_legs: FlatLegs) -> _Change:
    values = []
    for move, edit in edits_of(finding.cases):
        data = flat_legs[move.session][move.leg].data(edit.token)
        if is_size(move, edit, flat_legs) or edit.change.growth(len(data)) >= _OVERSIZED:
            return _Change(is_size=True)
        values.append(edit.change.apply(data, None))
    return _Change(False, values[0] if len(values) == 1 else None)
