"""A connection's moves, with their edits baked in."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from fuzzproto.replay.recording import Recording
from fuzzproto.replay.reply import Reply
from fuzzproto.session.case import Delivery, Move, Moves
from fuzzproto.session.materialize import materialize
from fuzzproto.session.model import Token, needs_plugin


class Turn(NamedTuple):
    move: Move
    tokens: tuple[Token, ...]
    replies: tuple[Reply, ...]  # to wait for after it; those of merged legs come after the last of them


def turns(recording: Recording, moves: Moves) -> Iterator[Turn]:
    baked, for_plugins = cache(materialize), needs_plugin(recording.sessions)
    numbered = 0
    owed: list[Reply] = []
    for move in moves:
        flat, reply = recording.flat_legs[move.session][move.leg], recording.replies[move.session].get(move.leg)
        for _ in range(move.times):
            counter_offset = numbered - recording.ordinals[move.session][move.leg] if flat.counters else 0
            numbered += bool(flat.counters)
            owed += [reply] if reply and move.delivery in (Delivery.NORMAL, Delivery.MERGED) else []
            is_held = move.delivery is Delivery.MERGED
            yield Turn(move, baked(flat, move.changes, counter_offset, for_plugins), () if is_held else tuple(owed))
            owed = owed if is_held else []
            if move.delivery is Delivery.UNFINISHED:
                return
