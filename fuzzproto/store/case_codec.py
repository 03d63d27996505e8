"""Packs consecutive cases, so that any of them can be described later.

Each is spelled out, with each distinct move once. In format 1, a case of the plan is only its number there.
"""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import msgspec

from fuzzproto.session.case import Case, Delivery, Fallible, Fault, Move
from fuzzproto.session.edits import Edit, Repeat, Shift, Splice

_PLAIN = (Delivery.NORMAL, (), 1, ())  # a move's delivery, cuts, times and omitted tokens, which are then left out


def pack_cases(cases: Sequence[Case]) -> bytes:
    moves: list[list[object]] = []
    positions: dict[int, int] = {}  # by id, which is quicker than a hash; children share their parent's moves
    rows: list[object] = []
    for case in cases:
        for connection in case.connections:
            for move in connection:
                if id(move) not in positions:
                    positions[id(move)] = len(moves)
                    row: list[object] = [move.session, move.leg, [_packed(edit) for edit in move.edits]]
                    rest = (move.delivery, move.cuts, move.times, move.omitted)
                    moves.append(row if rest == _PLAIN else [*row, *rest])
        connections = [[positions[id(move)] for move in connection] for connection in case.connections]
        rows.append([connections, case.session, case.leg, case.heuristic, case.seed, *(case.fault or ())])
    return zlib.compress(msgspec.json.encode([moves, rows]), 2)


def unpack_cases(packed: bytes) -> list[Case | int]:
    stored, rows = json.loads(zlib.decompress(packed))
    moves = [_move(*move) for move in stored]
    return [row if isinstance(row, int) else _case(moves, *row) for row in rows]


def _packed(edit: Edit) -> list[object]:
    token, change = edit
    if isinstance(change, Splice):
        return [token, change.pattern.hex(), change.size, change.start, change.end]
    return [token, "repeat", change.times] if isinstance(change, Repeat) else [token, "shift", change.delta]


def _edit(token: int, what: str, amount: int, *span: int | None) -> Edit:
    if span:
        return Edit(token, Splice(bytes.fromhex(what), amount, *span))
    return Edit(token, Repeat(amount) if what == "repeat" else Shift(amount))


def _move(session: int, leg: int, edits: list[Any], *rest: Any) -> Move:
    delivery, cuts, times, omitted = rest or _PLAIN
    changes = tuple(_edit(*edit) for edit in edits)
    return Move(session, leg, changes, Delivery(delivery), tuple(cuts), times, tuple(omitted))


def _case(
    moves: Sequence[Move], positions: list[Any], session: int, leg: int, name: str, seed: int, *fault: Any
) -> Case:
    connections = tuple(tuple(moves[at] for at in connection) for connection in positions)
    failing = Fault(Fallible(fault[0]), fault[1]) if fault else None
    return Case(connections, session, leg, name, seed=seed, fault=failing)
