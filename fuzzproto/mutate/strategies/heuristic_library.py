"""The library strategy: each heuristic on each token, once."""

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from statistics import mean

from fuzzproto.mutate.heuristics.base import Heuristic, LegHeuristic, TokenHeuristic
from fuzzproto.mutate.sites import MessageSite, Seeds
from fuzzproto.mutate.strategies.interleave import Interleave
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit

_MOST_TURNS = 8


class TokenMutations:
    """The cases of one heuristic on one leg: its likeliest change on every token, then its next, and so on."""

    def __init__(self, message_site: MessageSite, heuristic: TokenHeuristic) -> None:
        self.message_site, self.heuristic = message_site, heuristic
        self.sites_and_variants = [
            (site, variants) for site in message_site.sites if (variants := heuristic.variants(site.info))
        ]
        self.cumulative_weights = list(accumulate(site.weight for site, _ in self.sites_and_variants))
        self.weight = self.cumulative_weights[-1] / len(self.sites_and_variants) if self.sites_and_variants else 0.0
        self.site_count = len(self.sites_and_variants)
        self._order = Interleave([len(variants) for _, variants in self.sites_and_variants])

    def __len__(self) -> int:
        return self._order.total

    def __getitem__(self, number: int) -> Case:
        which, variant = self._order.locate(number)
        site, variants = self.sites_and_variants[which]
        return self.message_site.edited(self.heuristic.name, Edit(site.token, variants[variant]))


class LegMutations:
    """The cases of one sequence or timing heuristic on one leg."""

    weight, site_count = 1.0, 1

    def __init__(self, seeds: Seeds, message_site: MessageSite, heuristic: LegHeuristic) -> None:
        self._seeds, self.message_site, self.heuristic = seeds, message_site, heuristic
        self._options = heuristic.options(seeds, message_site)

    def __len__(self) -> int:
        return len(self._options)

    def __getitem__(self, number: int) -> Case:
        return self.message_site.case(
            self.heuristic.name, *self.heuristic.arrange(self._seeds, self.message_site, self._options[number])
        )


MutationSequence = TokenMutations | LegMutations


class LibraryStrategy:
    """Takes turns among all pairs of a leg and a heuristic, so that a short run still tries every one.

    A heuristic of greater weight has more turns in each round, and so has a leg with more tokens than the others.
    """

    def __init__(self, seeds: Seeds, heuristics: Mapping[Heuristic, float]) -> None:
        rows = []
        starts: Counter[Move] = Counter()
        for heuristic in heuristics:
            sequences: list[MutationSequence] = [
                TokenMutations(message_site, heuristic)
                if isinstance(heuristic, TokenHeuristic)
                else LegMutations(seeds, message_site, heuristic)
                for message_site in seeds.message_sites
            ]
            # Each heuristic starts at the leg that has had the fewest starts, so the first cases vary both at once.
            if row := sorted(filter(None, sequences), key=lambda sequence: starts[sequence.message_site.move]):
                starts[row[0].message_site.move] += 1
                rows.append(row)
        self.sequences = [row[turn] for turn in range(len(seeds.message_sites)) for row in rows if turn < len(row)]
        usual = {row[0].heuristic: mean(sequence.site_count for sequence in row) for row in rows}
        shares = (
            heuristics[sequence.heuristic] * sequence.site_count / usual[sequence.heuristic]
            for sequence in self.sequences
        )
        turns = [min(_MOST_TURNS, max(1, round(share))) for share in shares]
        self._turns = [
            (sequence, range(turn, len(sequence), many))
            for turn in range(_MOST_TURNS)
            for sequence, many in zip(self.sequences, turns, strict=True)
            if turn < many
        ]
        self._order = Interleave([len(indices) for _, indices in self._turns])

    def __len__(self) -> int:
        return self._order.total

    def __getitem__(self, number: int) -> Case:
        turn, index = self._order.locate(number)
        sequence, indices = self._turns[turn]
        return sequence[indices[index]]
