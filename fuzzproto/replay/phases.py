"""The phases of a session, and the split of a case into the moves that it changes and those around them."""

import sys
from bisect import bisect_right
from typing import NamedTuple

from fuzzproto.session.case import Case, Delivery, Moves

_NORMAL, _UNFINISHED = Delivery.NORMAL, Delivery.UNFINISHED  # quicker to look up


class Phases(NamedTuple):
    """A login, transactions that may be repeated, and a logout. Any may be empty. Numbers are positions in `moves`."""

    moves: Moves
    logout: int  # where the moves begin that end the connection
    starts: tuple[int, ...] = ()  # of the transactions; each can follow any earlier or later one on a connection
    login: int = 0  # how many moves the `independent` transactions need before them
    independent: tuple[int, ...] = ()  # their starts
    check: Moves = ()  # one of them, to see whether a connection still works

    def transaction_end(self, position: int) -> int:
        following = bisect_right(self.starts, position)
        return self.starts[following] if following < len(self.starts) else self.logout


class SplitCase(NamedTuple):
    case: Case
    phases: Phases
    before: Moves
    mutated: Moves
    inherited: Moves  # up to the last move that the case's parent had changed
    after: Moves  # all as recorded, and in their order
    recorded: int  # how many of the case's first moves are as recorded
    ends_connection: bool  # it changes the login, or logs out, in a session whose other cases can share a connection


def split(case: Case, phases: Phases) -> SplitCase | None:
    """None for a case that has to be played whole. A child's `before` may hold the edits of its parent."""
    moves, clean = case.moves, phases.moves
    if len(case.connections) > 1 or case.fault or case.is_required:
        return None
    recorded, most = 0, min(len(moves), len(clean))
    while recorded < most and moves[recorded] == clean[recorded]:
        recorded += 1
    if recorded == len(moves):
        return None
    start = max(recorded, min(case.focus.position, len(moves) - 1)) if case.focus else recorded
    while start > recorded and moves[start - 1].delivery is not _NORMAL:
        start -= 1
    end = len(moves)
    if end > start + 1 and moves[-1] in clean:
        position = clean.index(moves[-1])
        while end > start + 1 and position >= 0 and moves[end - 1] == clean[position]:
            end, position = end - 1, position - 1
    end = _past_held_moves(moves, end)
    own_end = _past_held_moves(moves, start + 1) if case.focus else end
    farewell = clean[phases.logout].leg if phases.logout < len(clean) else sys.maxsize
    ends_connection = bool(phases.starts) and recorded < phases.starts[0]
    for move in moves[recorded:end]:
        if move.delivery is _UNFINISHED:
            return None
        ends_connection = ends_connection or move.leg >= farewell
    parts = moves[:start], moves[start:own_end], moves[own_end:end], moves[end:]
    return SplitCase(case, phases, *parts, recorded, ends_connection)


def _past_held_moves(moves: Moves, end: int) -> int:
    """A part must not end with a move whose reply is only awaited with the next."""
    while end < len(moves) and moves[end - 1].delivery is not _NORMAL:
        end += 1
    return end
