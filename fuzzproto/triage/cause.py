"""What a reduced case changes. It names the cause in a line, and groups the failures that have no stack."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from fuzzproto.mutate.reduce.growth import edits_of, is_size
from fuzzproto.mutate.reduce.wraps import wraps_of
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.session.case import Case
from fuzzproto.session.describe import describe_reduced, token_name
from fuzzproto.session.edits import Repeat
from fuzzproto.session.model import Kind, Session
from fuzzproto.session.render import FlatLegs, FlatMessage
from fuzzproto.session.text import counted
from fuzzproto.triage.experiments import CauseFacts, SizeLimit

_OVERSIZED = 64
_HEADER = 8  # bytes in which a binary message says what it is
_CASES_LISTED = 4
_VERBS = {
    FailureKind.CRASH: "crashes",
    FailureKind.HANG: "hangs",
    FailureKind.MEMORY: "memory spikes",
    FailureKind.CPU: "CPU spikes",
    FailureKind.DISCLOSURE: "discloses",
    FailureKind.DIFFERENCE: "differs",
}
_LIMITS = {SizeLimit.FROM: "from", SizeLimit.EXACTLY: "at exactly"}


class _EditSite(NamedTuple):
    session: int
    leg: int
    start: int
    end: int
    is_size: bool
    roles: frozenset[Hashable] = frozenset()

    def meets(self, other: "_EditSite") -> bool:
        if (self.session, self.leg) == (other.session, other.leg):
            return max(self.start, other.start) < min(self.end, other.end)
        return bool(self.roles & other.roles)


def shared_sites(
    ours: Sequence[Case], theirs: Sequence[Case], our_legs: FlatLegs, their_legs: FlatLegs
) -> set[tuple[bool, bool]]:
    """For each site that both change, whether each of them does it by size."""
    return {
        (one.is_size, other.is_size)
        for one in _edit_sites(ours, our_legs)
        for other in _edit_sites(theirs, their_legs)
        if one.meets(other)
    }


def _edit_sites(cases: Sequence[Case], flat_legs: FlatLegs) -> list[_EditSite]:
    sites = []
    for move, edit in edits_of(cases[:1]):
        flat = flat_legs[move.session][move.leg]
        start, end = flat.extent(edit.token)
        grows = is_size(move, edit, flat_legs) or edit.change.growth(end - start) >= _OVERSIZED
        if grows and flat.tokens[edit.token].kind is Kind.DELIMITER:  # what takes its place joins the neighbours
            start, end = start - 1, end + 1
        sites.append(_EditSite(move.session, move.leg, start, max(end, start + 1), grows, _roles(flat, edit.token)))
    return sites or [_EditSite(cases[0].session, cases[0].leg, -1, 0, False)]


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


def state_cause(kind: FailureKind, cases: Sequence[Case], sessions: Sequence[Session], facts: CauseFacts) -> str:
    """For a reduced finding. It claims no more than the `facts`; without any, it only says what is sent."""
    verdict, verb = "", _VERBS.get(kind, "fails")
    if facts.size in _LIMITS:
        ((move, edit),) = edits_of(cases)
        flat = FlatMessage(sessions[move.session].legs[move.leg])
        size = len(edit.change.apply(flat.data(edit.token), None))
        amount = f"{edit.change.times:,} copies" if isinstance(edit.change, Repeat) else counted(size, "byte")
        verdict = f"{verb} {_LIMITS[facts.size]} {amount}"
    steps = [
        text + (f", {count:,} times" if (count := len(list(run))) > 1 else "")
        for text, run in groupby(describe_reduced(case, sessions, verdict, facts.needs_gaps) for case in cases)
    ]
    cause = "; then ".join(steps if len(steps) <= _CASES_LISTED else [*steps[:_CASES_LISTED], "more"])
    return f"{cause}; {verb} because {_wrapped(cases, sessions)}" if facts.needs_wrap else cause


def _wrapped(cases: Sequence[Case], sessions: Sequence[Session]) -> str:
    texts = []
    for move, _ in edits_of(cases):
        flat = FlatMessage(sessions[move.session].legs[move.leg])
        texts += [
            f"{token_name(flat, wrap.token)} wraps from {wrap.value:,} to {wrap.sent:,}"
            for wrap in wraps_of(flat, move)
        ]
    return " and ".join(dict.fromkeys(texts))
