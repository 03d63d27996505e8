"""The random strategy: one to four heuristics at once, drawn by weight."""

from bisect import bisect
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from random import Random

from fuzzproto.mutate.heuristics.base import TokenHeuristic
from fuzzproto.mutate.sites import FieldInfo, Seeds
from fuzzproto.mutate.strategies.heuristic_library import LegMutations, MutationSequence, TokenMutations
from fuzzproto.session.case import Case, Delivery, Moves
from fuzzproto.session.edits import Change, Edit

_EXTRA_EDITS = (0, 0, 0, 1, 1, 1, 2, 3)


class _WeightedSampler:
    """Draws a mutation sequence. A heuristic's weight is split among its sequences, and scaled by their tokens'."""

    def __init__(self, sequences: Sequence[MutationSequence], weights: Mapping[str, float]) -> None:
        self._sequences = sequences
        shares = Counter(sequence.heuristic.name for sequence in sequences)
        self._cumulative_weights = list(
            accumulate(
                weights[sequence.heuristic.name] / shares[sequence.heuristic.name] * sequence.weight
                for sequence in sequences
            )
        )

    def draw(self, random: Random) -> MutationSequence:
        return self._sequences[_weighted(self._cumulative_weights, random)]


def _weighted(cumulative_weights: Sequence[float], random: Random) -> int:
    return bisect(cumulative_weights, random.random() * cumulative_weights[-1], hi=len(cumulative_weights) - 1)


class RandomStrategy:
    def __init__(
        self, seeds: Seeds, sequences: list[MutationSequence], weights: Mapping[str, float], seed: int
    ) -> None:
        self._seeds, self._seed = seeds, seed
        self._first = _WeightedSampler(sequences, weights)
        by_leg: dict[tuple[int, int], list[MutationSequence]] = {}
        for sequence in sequences:
            if isinstance(sequence, TokenMutations):
                by_leg.setdefault(sequence.message_site.move.leg_id, []).append(sequence)
        self._further = {leg: _WeightedSampler(own, weights) for leg, own in by_leg.items()}

    def __getitem__(self, number: int) -> Case:
        random = Random(self._seed << 64 | number)
        sequence = self._first.draw(random)
        extra = _EXTRA_EDITS[random.getrandbits(3)]
        if isinstance(sequence, LegMutations):
            case, extra = sequence[random.randrange(len(sequence))], max(1, extra)
        else:
            edit = _draw_edit(sequence, random)
            case = (
                sequence.message_site.edited(sequence.heuristic.name, edit)
                if self._fits(sequence, (), edit)
                else sequence[0]
            )
        moves, *others = case.connections
        for _ in range(extra if moves else 0):
            moves = self._edit_again(moves, sequence.message_site.position, random)
        return case._replace(connections=(moves, *others)) if extra else case

    def _edit_again(self, moves: Moves, focus: int, random: Random) -> Moves:
        """Mostly the same leg again, since a parser that gives up on one leg never sees the next."""
        at = focus if focus < len(moves) and random.random() < 0.6 else random.randrange(len(moves))
        move = moves[at]
        sampler = self._further.get(move.leg_id)
        sequence = sampler.draw(random) if sampler else None
        if not isinstance(sequence, TokenMutations):
            return moves
        edit = _draw_edit(sequence, random)
        shares_datagram = self._seeds.datagrams and any(item.delivery is Delivery.MERGED for item in moves)
        if shares_datagram or not self._fits(sequence, move.edits, edit, move.times):
            return moves
        return (*moves[:at], move._replace(edits=(*move.edits, edit)), *moves[at + 1 :])

    def _fits(self, sequence: TokenMutations, edits: tuple[Edit, ...], edit: Edit, times: int = 1) -> bool:
        return sequence.message_site.fits((*edits, edit), times, self._seeds.room(sequence.message_site))


def _draw_edit(sequence: TokenMutations, random: Random) -> Edit:
    site, variants = sequence.sites_and_variants[_weighted(sequence.cumulative_weights, random)]
    return Edit(site.token, draw_change(sequence.heuristic, site.info, variants, random))


def draw_change(heuristic: TokenHeuristic, info: FieldInfo, variants: Sequence[Change], random: Random) -> Change:
    if heuristic.draw and random.random() < 0.6:
        return heuristic.draw(info, random)
    return variants[int(random.random() ** 2 * len(variants))]  # squared: the likelier, the more often
