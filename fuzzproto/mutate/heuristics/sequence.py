"""Changes to the sequence of legs: dropped, swapped, repeated, merged, or spliced with another session."""

from collections.abc import Sequence

from fuzzproto.mutate.heuristics.base import LegHeuristic
from fuzzproto.mutate.sites import FOLLOWING_LEGS, MessageSite, Seeds
from fuzzproto.session.case import Delivery, Moves
from fuzzproto.session.model import ChannelAction

_REPEATS = (2, 3, 20, 300)
_MOST_REPEATED_BYTES = 1 << 21
_SPLICE_PARTNERS = 32
_WITH_NEXT, _WITH_NEXT_REVERSED, _WITH_ITSELF = range(3)  # the ways to merge a leg


def _later(seeds: Seeds, message_site: MessageSite) -> range:
    return range(message_site.position + 1, len(message_site.moves))


def _swap(seeds: Seeds, message_site: MessageSite, other: int) -> tuple[Moves, ...]:
    moves = list(message_site.moves[: other + 1 + FOLLOWING_LEGS])
    moves[message_site.position], moves[other] = moves[other], moves[message_site.position]
    return (tuple(moves),)


def _copy(seeds: Seeds, message_site: MessageSite, after: int) -> tuple[Moves, ...]:
    moves = message_site.moves
    return ((*moves[: after + 1], message_site.move, *moves[after + 1 : after + 1 + FOLLOWING_LEGS]),)


def _repeat_counts(seeds: Seeds, message_site: MessageSite) -> Sequence[int]:
    return [times for times in _REPEATS if times == 2 or times * message_site.size <= _MOST_REPEATED_BYTES]


def _merge_orders(seeds: Seeds, message_site: MessageSite) -> Sequence[int]:
    """The ways to merge that still fit into one packet."""
    sizes = {}
    if message_site.position + 1 < len(message_site.moves):
        following = seeds.by_leg[message_site.moves[message_site.position + 1].leg_id]
        sizes = {_WITH_NEXT: following.size, _WITH_NEXT_REVERSED: following.size}
    sizes[_WITH_ITSELF] = message_site.size
    return [order for order, size in sizes.items() if size <= seeds.room(message_site)]


def _merge(seeds: Seeds, message_site: MessageSite, order: int) -> tuple[Moves, ...]:
    at = message_site.position
    if order == _WITH_ITSELF:
        return (message_site.with_moves(message_site.move._replace(delivery=Delivery.MERGED), message_site.move),)
    first, second = message_site.moves[at : at + 2]
    if order == _WITH_NEXT_REVERSED:
        first, second = second, first
    return (
        (
            *message_site.moves[:at],
            first._replace(delivery=Delivery.MERGED),
            second,
            *message_site.moves[at + 2 : at + 2 + FOLLOWING_LEGS],
        ),
    )


def _partners(seeds: Seeds, message_site: MessageSite) -> Sequence[int]:
    """Indexes of legs in other sessions, spread evenly when there are many."""
    count, session = len(seeds.message_sites), message_site.move.session
    step = -(-count // _SPLICE_PARTNERS)
    start = (session + message_site.position) % step
    return [index for index in range(start, count, step) if seeds.message_sites[index].move.session != session]


def _splice(seeds: Seeds, message_site: MessageSite, partner: int) -> tuple[Moves, ...]:
    """This session up to the leg, and then the other from its leg on."""
    other = seeds.message_sites[partner]
    return (
        message_site.moves[: message_site.position + 1] + other.moves[other.position : other.position + FOLLOWING_LEGS],
    )


def _sent_under_tls(seeds: Seeds, message_site: MessageSite) -> Sequence[int]:
    """If this leg asks for the switch to TLS, the positions of those that follow the switch."""
    moves, legs = message_site.moves, seeds.sessions[message_site.move.session].legs
    asking, after = legs[message_site.move.leg], legs[message_site.move.leg + 1 :]
    ours = next((at for at, leg in enumerate(after) if leg.sender is asking.sender), len(after))
    switches = (leg for leg in after[: ours + 1] if leg.action is ChannelAction.START_TLS)
    if asking.action or not any(switch.channel == asking.channel for switch in switches):
        return ()
    later = ((at, legs[moves[at].leg]) for at in _later(seeds, message_site))
    return [at for at, leg in later if leg.channel == asking.channel and not leg.action][:FOLLOWING_LEGS]


def _plain_before_tls(seeds: Seeds, message_site: MessageSite, other: int) -> tuple[Moves, ...]:
    """A peer that keeps its buffer across the switch takes this plain text for a part of the encrypted session."""
    early = message_site.moves[other]._replace(delivery=Delivery.UNREAD)
    return (message_site.with_moves(message_site.move._replace(delivery=Delivery.MERGED), early),)


DROP_LEG = LegHeuristic(
    "drop-leg", 0.5, lambda seeds, message_site: (0,), lambda seeds, message_site, _: (message_site.with_moves(),)
)
SWAP_LEGS = LegHeuristic("swap-legs", 0.5, _later, _swap)
REPEAT_LEG = LegHeuristic(
    "repeat-leg",
    0.2,
    _repeat_counts,
    lambda seeds, message_site, times: (message_site.with_moves(message_site.move._replace(times=times)),),
)
COPY_LEG = LegHeuristic("copy-leg", 0.5, _later, _copy)
MERGE_LEGS = LegHeuristic("merge-legs", 0.5, _merge_orders, _merge)
SPLICE_SESSIONS = LegHeuristic("splice-sessions", 0.5, _partners, _splice)
PLAIN_BEFORE_TLS = LegHeuristic("plain-before-tls", 0.5, _sent_under_tls, _plain_before_tls)
