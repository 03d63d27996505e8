"""Tells the edits that only make a token larger from the others."""

from collections.abc import Sequence

from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit, Repeat, Splice
from fuzzproto.session.render import FlatLegs
from fuzzproto.session.subtree import SubtreeEdit

FILLER = b"A"


def edits_of(cases: Sequence[Case]) -> list[tuple[Move, Edit]]:
    return [(move, edit) for case in cases for moves in case.connections for move in moves for edit in move.edits]


def is_size(move: Move, edit: Edit, flat_legs: FlatLegs) -> bool:
    """Whether the edit only makes its token larger."""
    change = edit.change
    if isinstance(change, SubtreeEdit):
        return False
    growth = change.growth(len(flat_legs[move.session][move.leg].data(edit.token)))
    return growth > 0 and (change.pattern == FILLER if isinstance(change, Splice) else isinstance(change, Repeat))
