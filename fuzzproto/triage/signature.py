"""Names a failure so that those of one bug get the same name."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby, takewhile
from signal import Signals
from typing import NamedTuple

from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.process.procfs import INVALID
from fuzzproto.process.target import Frame, Stack
from fuzzproto.session.case import Case
from fuzzproto.session.edits import WHOLE_LEG

_TOP_FRAMES = 3
_RECURSION = 8  # times that a function stands in a stack that has run out
_OVERFLOWS = ("RecursionError", "stack-overflow", "SIGSEGV")
_ALLOCATOR = re.compile(r"malloc|free|realloc")
_WAITS_FOR_WORK = re.compile(r"accept|poll|select|recvfrom|recvmsg")


class Signature(NamedTuple):
    text: str
    key: str  # equal for one bug, however it showed; empty when only its cause can tell
    corrupt: bool = False  # memory was overwritten, so the same bug may have other keys too


def signature(failure: Failure, stack: Stack, cases: Sequence[Case]) -> Signature:
    """By the top frames if there are any, else by the instruction, else by where the cases were mutated."""
    what = failure.what
    sound = list(takewhile(lambda frame: frame.place != INVALID, stack))
    own = [frame for frame in sound if frame.own]
    beneath = [frame.function for frame in takewhile(lambda frame: not frame.own, sound)]
    if failure.kind is FailureKind.HANG:
        is_waiting_for_work = not failure.site and any(map(_WAITS_FOR_WORK.search, beneath))
        if own and not is_waiting_for_work:
            chain = " < ".join(_names(own))
            return Signature(f"{what} in {chain}", chain)
        leg = f"leg {_last_leg(failure, cases) + 1}"
        return Signature(f"{what} after {leg}", leg)
    if own:
        return _by_frames(what, own, beneath, is_cut=len(sound) < len(stack) and not failure.stack)
    if failure.site not in ("", INVALID):
        site = next((frame.place for frame in sound if frame.place in _candidates(failure)), failure.site)
        return Signature(f"{what} at {site}", site)
    if failure.self_evident:
        return Signature(what, what)
    where = f" at {INVALID}" if failure.site == INVALID else ""
    return Signature(f"{what}{where} after {_mutation_site(failure, cases)}", "", corrupt=bool(where))


def _by_frames(what: str, own: list[Frame], beneath: list[str], is_cut: bool) -> Signature:
    if what in _OVERFLOWS and (loop := _recursion(own)):  # the limit strikes anywhere in the loop
        return Signature(f"{what} in the recursion of {loop}", f"recursion of {loop}")
    if (is_cut and len(own) < _TOP_FRAMES) or any("stack_chk_fail" in name for name in beneath):
        key = f"a smashed stack in {_names(own)[0]}"
        return Signature(f"{what} with {key}", key, corrupt=True)
    top = own[0]._replace(place=own[0].place.rpartition("/")[2])
    key = " < ".join([str(top), *_names(own)[1:]])
    # A corrupt heap shows wherever the allocator next trips over it.
    return Signature(
        f"{what} in {key}", key, corrupt=what in Signals.__members__ and any(map(_ALLOCATOR.search, beneath))
    )


def _names(frames: Sequence[Frame]) -> list[str]:
    return [name for name, _ in groupby(frame.function or frame.place for frame in frames)][:_TOP_FRAMES]


def _recursion(frames: Sequence[Frame]) -> str:
    counts = Counter(frame.function or frame.place for frame in frames)
    return ", ".join(sorted(name for name, count in counts.items() if count >= _RECURSION))


def _last_leg(failure: Failure, cases: Sequence[Case]) -> int:
    return failure.stalled_at if failure.stalled_at is not None and failure.stalled_at >= 0 else cases[0].leg


def _mutation_site(failure: Failure, cases: Sequence[Case]) -> str:
    edited = [move for case in cases for moves in case.connections for move in moves if move.edits]
    if not edited:
        return f"leg {_last_leg(failure, cases) + 1}"
    move = next((move for move in edited if move.leg == failure.stalled_at), edited[0])
    token = move.edits[0].token
    return f"leg {move.leg + 1}" + ("" if token == WHOLE_LEG else f", token {token}")


def on_one_path(ours: Stack, theirs: Stack) -> bool:
    """A loop that spends most of its time in a helper may show with that frame or without."""
    paths = ([frame.function or frame.place for frame in reversed(stack) if frame.own] for stack in (ours, theirs))
    return all(one == other for one, other in zip(*paths, strict=False))


def symptom(failure: Failure) -> Hashable:
    """What can be compared without a debugger. Two bugs may share it."""
    if _has_own(failure.stack):
        return failure.kind, _by_frames(failure.what, [frame for frame in failure.stack if frame.own], [], False).key
    return failure.kind, "" if failure.kind is FailureKind.HANG else failure.site or failure.what


def look_alike(ours: Failure, theirs: Failure) -> bool:
    is_nested = ours.site in _candidates(theirs)[1:] or theirs.site in _candidates(ours)[1:]
    return symptom(ours) == symptom(theirs) or (is_nested and (ours.kind, ours.what) == (theirs.kind, theirs.what))


def _candidates(failure: Failure) -> list[str]:
    """The caller of a library is found by searching the stack, where a stale address may come before it."""
    return [failure.site, *failure.callers.split()]


def _has_own(stack: Stack) -> bool:
    return any(frame.own for frame in stack)


def dedup_keys(failure: Failure, case: Case) -> tuple[Hashable, Hashable]:
    """A rough key and a fine one. With the same fine key, a failure is taken for a known one unexamined."""
    if failure.self_evident or _has_own(failure.stack):
        return symptom(failure), symptom(failure)
    if failure.kind is FailureKind.HANG and failure.site:
        rough: Hashable = failure.kind, failure.stalled_at
        return rough, (rough, failure.site[:-2])  # a loop is caught anywhere in its few hundred bytes
    if failure.site not in ("", INVALID):
        return symptom(failure), (symptom(failure), failure.callers)
    rough = symptom(failure), _mutation_site(failure, [case]) if failure.lag <= 1 else None
    return rough, (rough, case.family)
