"""The cyclic strategy: every value at every size of a range."""

from bisect import bisect_right

from fuzzproto.mutate.heuristics.base import is_open_value
from fuzzproto.mutate.heuristics.overflows import resized
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.mutate.strategies.interleave import Interleave
from fuzzproto.session.case import Case
from fuzzproto.session.edits import Edit

NAME = "size-sweep"


class Cyclic:
    def __init__(self, seeds: Seeds, sizes: range) -> None:
        self._sizes = sizes
        self._places = [(spot, site) for spot in seeds.spots for site in spot.sites if is_open_value(site.shape)]
        self._order = Interleave(
            [bisect_right(sizes, len(site.shape.data) + site.shape.room) for _, site in self._places]
        )

    def __len__(self) -> int:
        return self._order.total

    def __getitem__(self, number: int) -> Case:
        place, index = self._order.locate(number)
        spot, site = self._places[place]
        return spot.edited(NAME, Edit(site.token, resized(site.shape, self._sizes[index])))
