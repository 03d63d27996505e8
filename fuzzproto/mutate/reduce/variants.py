"""Cases that differ from reduced ones in one respect. Whether they fail too shows what the cause is."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from fuzzproto.mutate.reduce.growth import edits_of, is_size
from fuzzproto.mutate.reduce.reducer import Cases
from fuzzproto.mutate.reduce.wraps import Wrap, wraps_of
from fuzzproto.session import edits
from fuzzproto.session.case import Move, Moves
from fuzzproto.session.edits import Edit, Repeat, Splice
from fuzzproto.session.render import FlatLegs


def resized(cases: Cases, flat_legs: FlatLegs, new_size: Callable[[int], int]) -> Cases | None:
    """With another number of bytes or copies. None unless the only edit is one that makes its token larger."""
    found = edits_of(cases)
    if len(found) != 1 or not is_size(*found[0], flat_legs):
        return None
    ((move, (token, change)),) = found
    if isinstance(change, Splice):
        size = len(change.apply(flat_legs[move.session][move.leg].data(token), None))
        change = replace(change, size=change.size + new_size(size) - size)
    elif isinstance(change, Repeat) and change.times > 2:
        change = Repeat(new_size(change.times))
    else:
        return None
    return _with_each_move(cases, lambda each: each._replace(edits=(Edit(token, change),)) if each.edits else each)


def saturated(cases: Cases, flat_legs: FlatLegs) -> Cases:
    """Each field that wrapped holds its largest value instead."""

    def changed(move: Move) -> Move:
        wraps = wraps_of(flat_legs[move.session][move.leg], move)
        return move._replace(edits=(*move.edits, *(_pinned(wrap, wrap.modulus - 1) for wrap in wraps)))

    return _with_each_move(cases, changed)


def only_wrapped_values(cases: Cases, flat_legs: FlatLegs) -> Cases:
    """Each field that wrapped keeps the value that it wrapped to, and the rest of its leg is as recorded."""

    def changed(move: Move) -> Move:
        wraps = wraps_of(flat_legs[move.session][move.leg], move)
        return move._replace(edits=tuple(_pinned(wrap, wrap.sent) for wrap in wraps)) if wraps else move

    return _with_each_move(cases, changed)


def without_gaps(cases: Cases, clean: Sequence[Moves]) -> Cases:
    """With the parts of legs that were left out, and with the recorded legs that were skipped before a changed one."""

    def filled(moves: Moves) -> Moves:
        if not any(move.edits or move.cuts for move in moves):
            return moves
        played, usual = {move.leg_id: move for move in moves}, clean[moves[0].session]
        if [move.leg_id for move in moves] != [move.leg_id for move in usual if move.leg_id in played]:
            return moves
        return tuple(played.get(move.leg_id, move) for move in usual if move.leg <= moves[-1].leg)

    whole = _with_each_move(cases, lambda move: move._replace(omitted=()))
    return tuple(case._replace(connections=tuple(map(filled, case.connections))) for case in whole)


def _pinned(wrap: Wrap, value: int) -> Edit:
    return Edit(wrap.token, edits.replace(wrap.codec.encode(value)))


def _with_each_move(cases: Cases, changed: Callable[[Move], Move]) -> Cases:
    return tuple(
        case._replace(connections=tuple(tuple(map(changed, moves)) for moves in case.connections)) for case in cases
    )
