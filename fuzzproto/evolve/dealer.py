"""Shares the cases of a run among their sources, by what each has gained lately."""

from collections.abc import Sequence

from fuzzproto.evolve.payoff import Payoff
from fuzzproto.evolve.sources.base import Source
from fuzzproto.session.case import Case

_SMALLEST_HAND = 8
_MOST_CREDIT = 64  # a source that had nothing for long does not catch up


class Dealer:
    """It deals a hand from one source at a time, so that the cases of a crowd are of one sort."""

    def __init__(self, sources: Sequence[Source], steady: Sequence[Source]) -> None:
        """The share of a `steady` source never falls."""
        self._steady = steady
        self._dealt = dict.fromkeys(sources, 0.0)  # cases, divided by the share
        self._payoff = Payoff()
        self._hand: list[Case] = []
        self.source = sources[0]
        self.hands, self._size = 0, _SMALLEST_HAND

    def deal(self, most: int) -> list[Case]:
        hand = self._hand or self._draw()
        cases, self._hand = hand[:most], hand[most:]
        return cases

    def expect(self, crowd: int) -> None:
        self._size = max(_SMALLEST_HAND, crowd)

    @property
    def is_spent(self) -> bool:
        self._hand = self._hand or self._draw()
        return not self._hand

    def gained(self, amount: float) -> None:
        self._payoff.gained(self.source, amount)

    def _draw(self) -> list[Case]:
        dealt = self._dealt
        for source in sorted(dealt, key=dealt.__getitem__):
            if hand := source.hand(self._size):
                factor = max(self._payoff.factor(source), 1 if source in self._steady else 0.5)
                for other in dealt:
                    dealt[other] = max(dealt[other], dealt[source] - _MOST_CREDIT / other.share)
                dealt[source] += len(hand) / source.share / factor
                self._payoff.tried(source, len(hand))
                self.source, self.hands = source, self.hands + 1
                return hand
        return []
