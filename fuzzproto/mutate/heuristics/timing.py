"""Changes to delivery: legs that are split, trickled, unfinished, sent in bursts, or sent on many connections."""

from collections.abc import Sequence

from fuzzproto.mutate.heuristics.base import LegHeuristic, spread
from fuzzproto.mutate.sites import MessageSite, Seeds
from fuzzproto.session.case import Delivery, Moves
from fuzzproto.session.model import Side

_TRICKLED_PIECES = 48
_BURSTS = (1, 10, 200)
_MOST_BURST_BYTES = 1 << 21
_CONNECTION_COUNTS = (2, 8, 3, 40)


def _cut_points(seeds: Seeds, message_site: MessageSite) -> Sequence[int]:
    """Where to split a leg; first just before its end, to split the terminator. A datagram cannot be split."""
    if seeds.datagrams or message_site.size < 2:
        return ()
    return list(dict.fromkeys([message_site.size - 1, message_site.size // 2, *spread(message_site.size, 64)[1:]]))


def _split(seeds: Seeds, message_site: MessageSite, at: int) -> tuple[Moves, ...]:
    return (message_site.with_moves(message_site.move._replace(cuts=(at,))),)


def _trickle_starts(seeds: Seeds, message_site: MessageSite) -> Sequence[int]:
    """Each case trickles only one part of a long leg, which keeps it short."""
    if seeds.datagrams or message_site.size < 3:
        return ()
    starts = range(1, message_site.size, _TRICKLED_PIECES)
    return [starts[index] for index in spread(len(starts), 8)]


def _trickle(seeds: Seeds, message_site: MessageSite, start: int) -> tuple[Moves, ...]:
    cuts = tuple(range(start, min(message_site.size, start + _TRICKLED_PIECES)))
    return (message_site.with_moves(message_site.move._replace(cuts=cuts)),)


def _unfinished(seeds: Seeds, message_site: MessageSite, at: int) -> tuple[Moves, ...]:
    return (
        (
            *message_site.moves[: message_site.position],
            message_site.move._replace(delivery=Delivery.UNFINISHED, cuts=(at,)),
        ),
    )


def _burst_counts(seeds: Seeds, message_site: MessageSite) -> Sequence[int]:
    return [times for times in _BURSTS if times == 1 or times * message_site.size <= _MOST_BURST_BYTES]


def _burst(seeds: Seeds, message_site: MessageSite, times: int) -> tuple[Moves, ...]:
    """From this leg on, nothing waits for its reply."""
    moves, at = message_site.with_moves(message_site.move._replace(times=times)), message_site.position
    return ((*moves[:at], *(move._replace(delivery=Delivery.UNREAD) for move in moves[at:])),)


def _many_connections(seeds: Seeds, message_site: MessageSite, size: int) -> tuple[Moves, ...]:
    """The extra connections play up to this leg, and stay open while the first one continues."""
    return (message_site.with_moves(message_site.move), *[message_site.moves[: message_site.position + 1]] * (size - 1))


SPLIT = LegHeuristic("split", 0.5, _cut_points, _split)
TRICKLE = LegHeuristic("trickle", 0.05, _trickle_starts, _trickle)
UNFINISHED = LegHeuristic("unfinished", 0.3, _cut_points, _unfinished)
BURST = LegHeuristic("burst", 0.2, _burst_counts, _burst)
MANY_CONNECTIONS = LegHeuristic(
    "many-connections",
    0.1,
    lambda seeds, message_site: _CONNECTION_COUNTS if seeds.side is Side.CLIENT else (),
    _many_connections,
)
