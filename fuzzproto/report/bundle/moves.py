"""What a connection sends, message by message, with each move's edits applied to the tokens."""

from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from fuzzproto.replay.recording import Recording
from fuzzproto.replay.reply import Reply
from fuzzproto.session.case import Delivery, Move, Moves
from fuzzproto.session.materialize import materialize
from fuzzproto.session.model import ChannelAction, Leg, Token, needs_plugin


class MaterializedMove(NamedTuple):
    move: Move
    tokens: tuple[Token, ...]
    replies: tuple[Reply, ...]  # to wait for after it; the replies to merged legs come after the last of those legs


def materialized_moves(recording: Recording, moves: Moves) -> Iterator[MaterializedMove]:
    """A move that is repeated is yielded once for each time that it is sent."""
    cached_materialize, for_plugins = cache(materialize), needs_plugin(recording.sessions)
    legs_with_counters = 0
    awaited: list[Reply] = []
    for move in recording.merged_within_channels(moves):
        flat, reply = recording.flat_legs[move.session][move.leg], recording.replies[move.session].get(move.leg)
        for _ in range(move.times):
            counter_offset = 0
            if flat.counters:
                counter_offset = legs_with_counters - recording.ordinals[move.session][move.leg]
                legs_with_counters += 1
            if reply and move.delivery in (Delivery.NORMAL, Delivery.MERGED):
                awaited.append(reply)
            tokens = cached_materialize(flat, move.changes, counter_offset, for_plugins)
            if move.delivery is Delivery.MERGED:
                yield MaterializedMove(move, tokens, ())
            else:
                yield MaterializedMove(move, tokens, tuple(awaited))
                awaited = []
            if move.delivery is Delivery.UNFINISHED:
                return


def peer_tls_starts(recording: Recording, move: Move) -> list[Leg]:
    """The legs in which the peer starts TLS in answer to this move."""
    theirs = takewhile(
        lambda leg: leg.sender is not recording.side, recording.sessions[move.session].legs[move.leg + 1 :]
    )
    return [leg for leg in theirs if leg.action is ChannelAction.START_TLS]
