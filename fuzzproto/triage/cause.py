"""What a reduced case changes. It names the cause in a line, and groups the failures that have no stack."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from fuzzproto.execute.failure import FailureKind
from fuzzproto.session.case import Case, Move
from fuzzproto.session.describe import describe_case
from fuzzproto.session.edits import Edit, Repeat, Splice
from fuzzproto.session.model import Kind, Session
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.subtree import SubtreeEdit
from fuzzproto.session.text import counted

FILLER = b"A"
FlatLegs = Sequence[Sequence[FlatMessage]]  # by session and leg

_OVERSIZED = 64
_HEADER = 8  # bytes in which a binary message says what it is
_CASES_LISTED = 4
_VERBS = {
    FailureKind.CRASH: "crashes",
    FailureKind.HANG: "hangs",
    FailureKind.MEMORY: "memory spikes",
    FailureKind.CPU: "CPU spikes",
    FailureKind.ERROR: "fails",
}


class _Spot(NamedTuple):
    session: int
    leg: int
    start: int
    end: int
    is_size: bool
    roles: frozenset[Hashable] = frozenset()

    def meets(self, other: "_Spot") -> bool:
        if self[:2] == other[:2]:
            return max(self.start, other.start) < min(self.end, other.end)
        return bool(self.roles & other.roles)


def edits_of(cases: Sequence[Case]) -> list[tuple[Move, Edit]]:
    return [(move, edit) for case in cases for moves in case.connections for move in moves for edit in move.edits]


def is_size(move: Move, edit: Edit, flat_legs: FlatLegs) -> bool:
    """Whether the edit only makes its token larger."""
    change = edit.change
    if isinstance(change, SubtreeEdit):
        return False
    growth = change.growth(len(flat_legs[move.session][move.leg].data(edit.token)))
    return growth > 0 and (change.pattern == FILLER if isinstance(change, Splice) else isinstance(change, Repeat))


def common_ground(ours: Sequence[Case], theirs: Sequence[Case], flat_legs: FlatLegs) -> set[tuple[bool, bool]]:
    """For each place that both change, whether each of them does it by size."""
    return {
        (one.is_size, other.is_size)
        for one in _spots(ours, flat_legs)
        for other in _spots(theirs, flat_legs)
        if one.meets(other)
    }


def _spots(cases: Sequence[Case], flat_legs: FlatLegs) -> list[_Spot]:
    spots = []
    for move, edit in edits_of(cases[:1]):
        flat = flat_legs[move.session][move.leg]
        start, end = flat.extent(edit.token)
        grows = is_size(move, edit, flat_legs) or edit.change.growth(end - start) >= _OVERSIZED
        if grows and flat.tokens[edit.token].kind is Kind.DELIMITER:  # what takes its place joins the neighbours
            start, end = start - 1, end + 1
        spots.append(_Spot(move.session, move.leg, start, max(end, start + 1), grows, _roles(flat, edit.token)))
    return spots or [_Spot(cases[0].session, cases[0].leg, -1, 0, False)]


def _roles(flat: FlatMessage, token_id: int) -> frozenset[Hashable]:
    """What a token shares with its like in other legs: the same place in the same command, or in a common header."""
    token, at = flat.tokens[token_id], flat.spans[token_id][0]
    if token.children:
        return frozenset()
    header = flat.leaves[: 1 if flat.leaves[0].is_text else bisect_left(flat.offsets, _HEADER)]
    opening = tuple(leaf.data for leaf in header if not leaf.rule)
    roles: set[Hashable] = {(opening, token.kind, sum(leaf.kind is token.kind for leaf in flat.leaves[:at]))}
    if token.kind in (Kind.LENGTH, Kind.COUNT) and not token.is_text and at < len(header):
        roles.add(flat.extent(token_id))
    return frozenset(roles)


def state_cause(kind: FailureKind, cases: Sequence[Case], sessions: Sequence[Session], open_ended: bool | None) -> str:
    """For a reduced finding. `open_ended` says whether its one edit still fails when larger, if size is the cause."""
    verdict = ""
    if open_ended is not None:
        ((move, edit),) = edits_of(cases)
        flat = FlatMessage(sessions[move.session].legs[move.leg])
        size = len(edit.change.apply(flat.data(edit.token), None))
        amount = f"{edit.change.times:,} copies" if isinstance(edit.change, Repeat) else counted(size, "byte")
        verdict = f"{_VERBS[kind]} {'from' if open_ended else 'at exactly'} {amount}"
    steps = [
        text + (f", {count:,} times" if (count := len(list(run))) > 1 else "")
        for text, run in groupby(describe_case(case, sessions, reduced=True, verdict=verdict) for case in cases)
    ]
    return "; then ".join(steps[:_CASES_LISTED] + ["more"] * (len(steps) > _CASES_LISTED))
