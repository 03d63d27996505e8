"""Names a failure so that those of one bug get the same name."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby, takewhile
from signal import Signals
from typing import NamedTuple

from fuzzproto.execute.error_reports.report import STACK_OVERFLOW
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.process.procfs import INVALID
from fuzzproto.process.target import Frame, Stack
from fuzzproto.session.case import Case
from fuzzproto.session.edits import WHOLE_LEG

_TOP_FRAMES = 3
_NAMELESS_FRAMES = 8  # of a stripped, static program, whose first few are those of `abort`
_RECURSION = 8  # times that a function stands in a stack that has run out
_SHORT_RECURSION = 2  # Node.js prints only ten frames
_OVERFLOWS = ("RecursionError", "stack-overflow", "SIGSEGV", "java.lang.StackOverflowError", STACK_OVERFLOW)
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
    times = _SHORT_RECURSION if what == STACK_OVERFLOW else _RECURSION
    if what in _OVERFLOWS and (loop := _recursion(own, times)):  # the limit strikes anywhere in the loop
        return Signature(f"{what} in the recursion of {loop}", f"recursion of {loop}")
    if (is_cut and len(own) < _TOP_FRAMES) or any("stack_chk_fail" in name for name in beneath):
        key = f"a smashed stack in {_names(own)[0]}"
        return Signature(f"{what} with {key}", key, corrupt=True)
    has_linked_abort = what == "SIGABRT" and not beneath and not own[0].function
    key = " < ".join([short_frame(own[0]), *_names(own, _NAMELESS_FRAMES if has_linked_abort else _TOP_FRAMES)[1:]])
    # A corrupt heap shows wherever the allocator next trips over it.
    return Signature(
        f"{what} in {key}", key, corrupt=what in Signals.__members__ and any(map(_ALLOCATOR.search, beneath))
    )


def short_frame(frame: Frame) -> str:
    """Without the folder of its source file."""
    return str(frame._replace(place=frame.place.rpartition("/")[2]))


def _names(frames: Sequence[Frame], most: int = _TOP_FRAMES) -> list[str]:
    return [name for name, _ in groupby(map(_name, frames))][:most]


def _name(frame: Frame) -> str:
    return frame.function or short_frame(frame)


def _recursion(frames: Sequence[Frame], times: int) -> str:
    counts = Counter(map(_name, frames))
    return ", ".join(sorted(name for name, count in counts.items() if count >= times))


def _last_leg(failure: Failure, cases: Sequence[Case]) -> int:
    return failure.stalled_at if failure.stalled_at is not None and failure.stalled_at >= 0 else cases[0].leg


def _mutation_site(failure: Failure, cases: Sequence[Case]) -> str:
    edited = [move for case in cases for moves in case.connections for move in moves if move.edits]
    if not edited:
        return f"leg {_last_leg(failure, cases) + 1}"
    move = next((move for move in edited if move.leg == failure.stalled_at), edited[0])
    return _site(move.leg, move.edits[0].token)


def mutation_sites(cases: Sequence[Case]) -> set[str]:
    """All that a signature without a stack could say of these cases."""
    moves = [move for case in cases for moves in case.connections for move in moves]
    edited = {_site(move.leg, edit.token) for move in moves for edit in move.edits}
    return edited or {_site(leg, WHOLE_LEG) for leg in (*(move.leg for move in moves), *(case.leg for case in cases))}


def _site(leg: int, token: int) -> str:
    return f"leg {leg + 1}" + ("" if token == WHOLE_LEG else f", token {token}")


def on_one_path(ours: Stack, theirs: Stack) -> bool:
    """A loop that spends most of its time in a helper may show with that frame or without."""
    paths = ([frame.function or frame.place for frame in reversed(stack) if frame.own] for stack in (ours, theirs))
    return all(one == other for one, other in zip(*paths, strict=False))


def symptom(failure: Failure) -> Hashable:
    """What can be compared without a debugger. Two bugs may share it."""
    if _has_own(failure.stack):
        key = _by_frames(failure.what, [frame for frame in failure.stack if frame.own], [], False).key
        return failure.kind, key, failure.access.buffer if failure.access and failure.access.is_overrun else ""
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
