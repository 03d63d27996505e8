"""The one rule for whether two findings are the same bug."""

from fuzzproto.mutate.reduce.growth import edits_of
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.session.render import FlatLegs
from fuzzproto.triage.cause import shared_sites
from fuzzproto.triage.finding import FindingRecord
from fuzzproto.triage.signature import on_one_path
from fuzzproto.triage.variants import are_variants, overrun_two_buffers


def goes_by_cause(finding: FindingRecord) -> bool:
    return not finding.key or finding.corrupt


def same_bug(new: FindingRecord, old: FindingRecord, new_legs: FlatLegs, old_legs: FlatLegs) -> bool:
    """Each comes with the legs of its own run."""
    if new.kind is not old.kind or new.confirmed != old.confirmed:
        return False
    if not new.confirmed:  # its cases may have nothing to do with it
        return new.signature == old.signature
    if new.key and (new.key == old.key or new.signature in old.variants or old.signature in new.variants):
        return not overrun_two_buffers(new, old)
    if new.kind is FailureKind.HANG:
        have_frames = all(any(frame.own for frame in finding.stack) for finding in (new, old))
        return have_frames and new.blamed.leg == old.blamed.leg and on_one_path(new.stack, old.stack)
    shared = shared_sites(new.cases, old.cases, new_legs, old_legs)
    if new.corrupt or old.corrupt:  # one overflow, which crashes wherever its damage is first met
        return (True, True) in shared or (bool(shared) and not new.key and not old.key)
    if new.key or old.key or new.what != old.what:
        return are_variants(new, old, new_legs, old_legs)
    if [case.connections for case in new.cases] == [case.connections for case in old.cases] and new_legs is old_legs:
        return True
    # A crash from an overflow and one from an odd value are two bugs, even in one token.
    return any(ours == theirs or new.kind is not FailureKind.CRASH for ours, theirs in shared)


def has_plain_cause(finding: FindingRecord, flat_legs: FlatLegs) -> bool:
    """Whether its cause can be compared as it stands."""
    edits = edits_of(finding.cases)
    if len(edits) != 1:
        return finding.reduced
    ((move, edit),) = edits
    return finding.reduced or not flat_legs[move.session][move.leg].tokens[edit.token].children
