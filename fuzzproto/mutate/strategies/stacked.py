"""The random strategy: one to four heuristics at once, drawn by weight."""

from bisect import bisect
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from random import Random

from fuzzproto.mutate.heuristics.base import TokenHeuristic
from fuzzproto.mutate.seeds import FieldInfo, Seeds
from fuzzproto.mutate.strategies.library import Lane, LegLane, TokenLane
from fuzzproto.session.case import Case, Delivery, Moves
from fuzzproto.session.edits import Change, Edit

_EXTRA_EDITS = (0, 0, 0, 1, 1, 1, 2, 3)


class _Urn:
    """A heuristic's weight is shared among its lanes, and each share is scaled by the weights of that lane's tokens."""

    def __init__(self, lanes: Sequence[Lane], weights: Mapping[str, float]) -> None:
        self._lanes = lanes
        shares = Counter(lane.heuristic.name for lane in lanes)
        self._bounds = list(
            accumulate(weights[lane.heuristic.name] / shares[lane.heuristic.name] * lane.weight for lane in lanes)
        )

    def draw(self, random: Random) -> Lane:
        return self._lanes[_weighted(self._bounds, random)]


def _weighted(bounds: Sequence[float], random: Random) -> int:
    return bisect(bounds, random.random() * bounds[-1], hi=len(bounds) - 1)


class Stacked:
    def __init__(self, seeds: Seeds, lanes: list[Lane], weights: Mapping[str, float], seed: int) -> None:
        self._seeds, self._seed = seeds, seed
        self._first = _Urn(lanes, weights)
        by_leg: dict[tuple[int, int], list[Lane]] = {}
        for lane in lanes:
            if isinstance(lane, TokenLane):
                by_leg.setdefault(lane.message_site.move[:2], []).append(lane)
        self._further = {leg: _Urn(own, weights) for leg, own in by_leg.items()}

    def __getitem__(self, number: int) -> Case:
        random = Random(self._seed << 64 | number)
        lane = self._first.draw(random)
        extra = _EXTRA_EDITS[random.getrandbits(3)]
        if isinstance(lane, LegLane):
            case, extra = lane[random.randrange(len(lane))], max(1, extra)
        else:
            edit = _draw_edit(lane, random)
            case = lane.message_site.edited(lane.heuristic.name, edit) if self._fits(lane, (), edit) else lane[0]
        moves, *others = case.connections
        for _ in range(extra if moves else 0):
            moves = self._edit_again(moves, lane.message_site.position, random)
        return case._replace(connections=(moves, *others)) if extra else case

    def _edit_again(self, moves: Moves, focus: int, random: Random) -> Moves:
        """Mostly the same leg again, since a parser that gives up on one leg never sees the next."""
        at = focus if focus < len(moves) and random.random() < 0.6 else random.randrange(len(moves))
        move = moves[at]
        urn = self._further.get(move[:2])
        lane = urn.draw(random) if urn else None
        if not isinstance(lane, TokenLane):
            return moves
        edit = _draw_edit(lane, random)
        shares_datagram = self._seeds.datagrams and any(item.delivery is Delivery.MERGED for item in moves)
        if shares_datagram or not self._fits(lane, move.edits, edit, move.times):
            return moves
        return (*moves[:at], move._replace(edits=(*move.edits, edit)), *moves[at + 1 :])

    def _fits(self, lane: TokenLane, edits: tuple[Edit, ...], edit: Edit, times: int = 1) -> bool:
        return lane.message_site.fits((*edits, edit), times, self._seeds.room(lane.message_site))


def _draw_edit(lane: TokenLane, random: Random) -> Edit:
    site, variants = lane.cells[_weighted(lane.bounds, random)]
    return Edit(site.token, draw_change(lane.heuristic, site.info, variants, random))


def draw_change(heuristic: TokenHeuristic, info: FieldInfo, variants: Sequence[Change], random: Random) -> Change:
    if heuristic.draw and random.random() < 0.6:
        return heuristic.draw(info, random)
    return variants[int(random.random() ** 2 * len(variants))]  # squared: the likelier, the more often
