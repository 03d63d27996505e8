"""The right messages in the wrong order."""

from collections.abc import Sequence

from fuzzproto.mutate.heuristics.base import LegHeuristic
from fuzzproto.mutate.seeds import AFTERMATH, Seeds, Spot
from fuzzproto.session.case import Connection, Delivery

_REPEATS = (2, 3, 20, 300)
_MOST_REPEATED_BYTES = 1 << 21
_SPLICE_PARTNERS = 32


def _later(seeds: Seeds, spot: Spot) -> range:
    return range(spot.position + 1, len(spot.moves))


def _swap(seeds: Seeds, spot: Spot, other: int) -> tuple[Connection, ...]:
    moves = list(spot.moves[: other + 1 + AFTERMATH])
    moves[spot.position], moves[other] = moves[other], moves[spot.position]
    return (tuple(moves),)


def _copy(seeds: Seeds, spot: Spot, after: int) -> tuple[Connection, ...]:
    moves = spot.moves
    return ((*moves[: after + 1], spot.move, *moves[after + 1 : after + 1 + AFTERMATH]),)


def _repeat_counts(seeds: Seeds, spot: Spot) -> Sequence[int]:
    return [times for times in _REPEATS if times == 2 or times * spot.size <= _MOST_REPEATED_BYTES]


def _merge_orders(seeds: Seeds, spot: Spot) -> Sequence[int]:
    """0: with the next leg, in order; 1: with the next leg, reversed; 2: with a copy of itself."""
    following = spot.moves[spot.position + 1 : spot.position + 2]
    sizes = [seeds.by_leg[move.session, move.leg].size for move in following * 2]
    return [
        order
        for order, size in zip((0, 1, 2)[-len(sizes) - 1 :], [*sizes, spot.size], strict=True)
        if size <= seeds.room(spot)
    ]


def _merge(seeds: Seeds, spot: Spot, order: int) -> tuple[Connection, ...]:
    at = spot.position
    if order == 2:
        return (spot.with_moves(spot.move._replace(delivery=Delivery.MERGED), spot.move),)
    first, second = spot.moves[at : at + 2][:: -1 if order else 1]
    return (
        (*spot.moves[:at], first._replace(delivery=Delivery.MERGED), second, *spot.moves[at + 2 : at + 2 + AFTERMATH]),
    )


def _partners(seeds: Seeds, spot: Spot) -> Sequence[int]:
    """Indexes of legs in other sessions, spread evenly when there are many."""
    count, session = len(seeds.spots), spot.move.session
    step = -(-count // _SPLICE_PARTNERS)
    start = (session + spot.position) % step
    return [index for index in range(start, count, step) if seeds.spots[index].move.session != session]


def _splice(seeds: Seeds, spot: Spot, partner: int) -> tuple[Connection, ...]:
    """This session up to the leg, and then the other from its leg on."""
    other = seeds.spots[partner]
    return (spot.moves[: spot.position + 1] + other.moves[other.position : other.position + AFTERMATH],)


DROP_LEG = LegHeuristic("drop-leg", 0.5, lambda seeds, spot: (0,), lambda seeds, spot, _: (spot.with_moves(),))
SWAP_LEGS = LegHeuristic("swap-legs", 0.5, _later, _swap)
REPEAT_LEG = LegHeuristic(
    "repeat-leg", 0.2, _repeat_counts, lambda seeds, spot, times: (spot.with_moves(spot.move._replace(times=times)),)
)
COPY_LEG = LegHeuristic("copy-leg", 0.5, _later, _copy)
MERGE_LEGS = LegHeuristic("merge-legs", 0.5, _merge_orders, _merge)
SPLICE_SESSIONS = LegHeuristic("splice-sessions", 0.5, _partners, _splice)
