"""The right bytes at the wrong time."""

from collections.abc import Sequence

from fuzzproto.mutate.heuristics.base import LegHeuristic, spread
from fuzzproto.mutate.seeds import Seeds, Spot
from fuzzproto.session.case import Connection, Delivery
from fuzzproto.session.model import Side

_TRICKLED_PIECES = 48
_BURSTS = (1, 10, 200)
_MOST_BURST_BYTES = 1 << 21
_CROWDS = (2, 8, 3, 40)


def _cut_points(seeds: Seeds, spot: Spot) -> Sequence[int]:
    """Just before the end first: a terminator in two pieces is the classic. A datagram cannot be cut."""
    if seeds.datagrams or spot.size < 2:
        return ()
    return list(dict.fromkeys([spot.size - 1, spot.size // 2, *spread(spot.size, 64)[1:]]))


def _split(seeds: Seeds, spot: Spot, at: int) -> tuple[Connection, ...]:
    return (spot.with_moves(spot.move._replace(cuts=(at,))),)


def _trickle_starts(seeds: Seeds, spot: Spot) -> Sequence[int]:
    """A long leg is trickled a stretch at a time, which keeps each case short."""
    if seeds.datagrams or spot.size < 3:
        return ()
    starts = range(1, spot.size, _TRICKLED_PIECES)
    return [starts[index] for index in spread(len(starts), 8)]


def _trickle(seeds: Seeds, spot: Spot, start: int) -> tuple[Connection, ...]:
    cuts = tuple(range(start, min(spot.size, start + _TRICKLED_PIECES)))
    return (spot.with_moves(spot.move._replace(cuts=cuts)),)


def _unfinished(seeds: Seeds, spot: Spot, at: int) -> tuple[Connection, ...]:
    return ((*spot.moves[: spot.position], spot.move._replace(delivery=Delivery.UNFINISHED, cuts=(at,))),)


def _burst_counts(seeds: Seeds, spot: Spot) -> Sequence[int]:
    return [times for times in _BURSTS if times == 1 or times * spot.size <= _MOST_BURST_BYTES]


def _burst(seeds: Seeds, spot: Spot, times: int) -> tuple[Connection, ...]:
    """From this leg on, nothing waits for its reply."""
    moves, at = spot.with_moves(spot.move._replace(times=times)), spot.position
    return ((*moves[:at], *(move._replace(delivery=Delivery.UNREAD) for move in moves[at:])),)


def _crowd(seeds: Seeds, spot: Spot, size: int) -> tuple[Connection, ...]:
    """The others go as far as this leg, and stay open while the first plays on."""
    return (spot.with_moves(spot.move), *[spot.moves[: spot.position + 1]] * (size - 1))


SPLIT = LegHeuristic("split", 0.5, _cut_points, _split)
TRICKLE = LegHeuristic("trickle", 0.05, _trickle_starts, _trickle)
UNFINISHED = LegHeuristic("unfinished", 0.3, _cut_points, _unfinished)
BURST = LegHeuristic("burst", 0.2, _burst_counts, _burst)
MANY_CONNECTIONS = LegHeuristic(
    "many-connections", 0.1, lambda seeds, spot: _CROWDS * (seeds.side is Side.CLIENT), _crowd
)
