"""The legs of a finding as a diff: which bytes the mutation changed or removed, and which were repaired."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import Literal, NamedTuple

from fuzzproto.session.case import Move
from fuzzproto.session.describe import describe_delivery
from fuzzproto.session.edits import WHOLE_LEG
from fuzzproto.session.encodings import family_of
from fuzzproto.session.render import FlatMessage
from fuzzproto.store.records import Run
from fuzzproto.triage.finding import FindingRecord

Role = Literal["plain", "changed", "removed", "repaired", "gap"]
_MOST_LEGS = 30
_KEPT = {"plain": (200, 100), "changed": (48, 16), "removed": (32, 0), "repaired": (32, 0)}  # at each end


class Stretch(NamedTuple):
    role: Role
    data: bytes
    left_out: int = 0  # for a gap


class MarkedLeg(NamedTuple):
    label: str
    is_edited: bool
    stretches: list[Stretch]


def marked_legs(finding: FindingRecord, run: Run) -> list[MarkedLeg]:
    """The legs that a finding sends. Echoes keep their recorded values."""
    cases = finding.cases if finding.recurred else finding.cases[-1:]
    connections = [moves for case in cases for moves in case.connections]
    moves = ((number, move) for number, moves in enumerate(connections, 1) for move in moves)
    return [
        MarkedLeg(
            (f"connection {number}, " if len(connections) > 1 else "")
            + f"leg {move.leg + 1} {describe_delivery(move)}".strip(),
            bool(move.edits),
            list(_shortened(_stretches(FlatMessage(run.sessions[move.session].legs[move.leg]), move))),
        )
        for number, move in islice(moves, _MOST_LEGS)
    ]


def _stretches(flat: FlatMessage, move: Move) -> Iterator[Stretch]:
    pieces, ends = flat.resolve(move.changes), dict(sorted(flat.spans[edit.token] for edit in move.edits))
    omitted = {at for token in move.omitted for at in range(*flat.spans[token])}

    def layer(holder: int) -> Iterator[Stretch]:
        _, at, last = flat.layers[holder]
        while at < last:
            end, leaf = ends.get(at, at + 1), flat.leaves[at]
            old, new = b"".join(flat.pieces[at:end]), b"".join(pieces[at:end])
            if at in ends:
                yield from _difference(old, new)
            elif at in omitted:
                pass
            elif leaf.encoding and new != old:  # the encoded bytes would not show what was changed
                yield Stretch("repaired", f"{family_of(leaf.encoding)}(".encode())
                yield from (*layer(leaf.id), Stretch("repaired", b")"))
            else:
                yield Stretch("plain" if new == old else "repaired", new)
            at = end

    return layer(WHOLE_LEG)


def _difference(old: bytes, new: bytes) -> Iterator[Stretch]:
    head = _common_prefix(old, new)
    tail = _common_prefix(old[head:][::-1], new[head:][::-1])
    yield Stretch("plain", new[:head])
    yield Stretch("removed", old[head : len(old) - tail])
    yield Stretch("changed", new[head : len(new) - tail])
    yield Stretch("plain", new[len(new) - tail :])


def _common_prefix(old: bytes, new: bytes) -> int:
    return next(
        (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other), min(len(old), len(new))
    )


def _shortened(stretches: Iterator[Stretch]) -> Iterator[Stretch]:
    for role, run in groupby((stretch for stretch in stretches if stretch.data), key=lambda stretch: stretch.role):
        data, (head, tail) = b"".join(stretch.data for stretch in run), _KEPT[role]
        if len(data) <= 2 * (head + tail):
            yield Stretch(role, data)
        else:
            yield from (Stretch(role, data[:head]), Stretch("gap", b"", len(data) - head - tail))
            if tail:
                yield Stretch(role, data[-tail:])
