"""A connection's moves, with their edits baked in."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from fuzzproto.replay.recording import Recording
from fuzzproto.replay.reply import Reply
from fuzzproto.session.bake import bake
from fuzzproto.session.case import Connection, Delivery, Move
from fuzzproto.session.model import Token, needs_plugin


class Turn(NamedTuple):
    move: Move
    tokens: tuple[Token, ...]
    replies: tuple[Reply, ...]  # to wait for after it; those of merged legs come after the last of them


def turns(recording: Recording, moves: Connection) -> Iterator[Turn]:
    baked, for_plugins = cache(bake), needs_plugin(recording.sessions)
    numbered = 0
    owed: list[Reply] = []
    for move in moves:
        layout, reply = recording.layouts[move.session][move.leg], recording.replies[move.session].get(move.leg)
        for _ in range(move.times):
            drift = numbered - recording.ordinals[move.session][move.leg] if layout.serials else 0
            numbered += bool(layout.serials)
            owed += [reply] if reply and move.delivery in (Delivery.NORMAL, Delivery.MERGED) else []
            is_held = move.delivery is Delivery.MERGED
            yield Turn(move, baked(layout, move.changes, drift, for_plugins), () if is_held else tuple(owed))
            owed = owed if is_held else []
            if move.delivery is Delivery.UNFINISHED:
                return
