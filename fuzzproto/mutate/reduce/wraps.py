"""Lengths and counts that an edit makes too large for their fields."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from fuzzproto.session.case import Move
from fuzzproto.session.edits import Change, Edit, Repeat, Splice
from fuzzproto.session.model import Count, Length
from fuzzproto.session.numbers import Codec
from fuzzproto.session.render import FlatMessage


class Wrap(NamedTuple):
    token: int
    codec: Codec
    value: int  # that would have been right
    modulus: int

    @property
    def sent(self) -> int:
        return self.value % self.modulus


def wraps_of(flat: FlatMessage, move: Move) -> list[Wrap]:
    if not move.edits or not flat.computed:
        return []
    pieces, wraps = flat.resolve(move.changes), []
    for at, start, end, rule, codec, *_ in flat.computed:
        if isinstance(rule, Length):
            value = rule.value(pieces[start:end])
        elif isinstance(rule, Count):
            value = sum(_copies(move, element) for element in flat.elements[at]) + rule.plus
        else:
            continue
        token = flat.leaves[at].id
        is_repaired = pieces[at] == codec.encode(value) and all(edit.token != token for edit in move.edits)
        if is_repaired and codec.largest is not None and value > codec.largest:
            wraps.append(Wrap(token, codec, value, codec.largest + 1))
    return wraps


def _copies(move: Move, token: int) -> int:
    return math.prod(change.times for each, change in move.changes if each == token and isinstance(change, Repeat))


def with_fewer_wraps(flat: FlatMessage, move: Move, edit: Edit) -> Iterator[Change]:
    """Smaller changes that leave the same number in a wrapped field: without a wrap, and then with just one.

    A binary search would not find these, since the sizes between them may well pass.
    """
    change = edit.change
    for wrap in wraps_of(flat, move):
        turns = wrap.value // wrap.modulus
        for less in (turns * wrap.modulus, (turns - 1) * wrap.modulus):
            if isinstance(change, Splice) and 0 < less <= change.size:
                yield Splice(change.pattern[: change.size - less], change.size - less, change.start, change.end)
            elif isinstance(change, Repeat) and 0 < less < change.times - 1:
                yield Repeat(change.times - less)
