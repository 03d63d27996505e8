"""The cyclic strategy: every value at every size of a range."""

from bisect import bisect_right

from fuzzproto.mutate.heuristics.base import is_open_value
from fuzzproto.mutate.heuristics.overflows import resized
from fuzzproto.mutate.sites import Seeds
from fuzzproto.mutate.strategies.interleave import Interleave
from fuzzproto.session.case import Case
from fuzzproto.session.edits import Edit

NAME = "size-sweep"


class CyclicStrategy:
    def __init__(self, seeds: Seeds, sizes: range) -> None:
        self._sizes = sizes
        self._sites = [
            (message_site, site)
            for message_site in seeds.message_sites
            for site in message_site.sites
            if is_open_value(site.info)
        ]
        self._order = Interleave([bisect_right(sizes, len(site.info.data) + site.info.room) for _, site in self._sites])

    def __len__(self) -> int:
        return self._order.total

    def __getitem__(self, number: int) -> Case:
        which, index = self._order.locate(number)
        message_site, site = self._sites[which]
        return message_site.edited(NAME, Edit(site.token, resized(site.info, self._sizes[index])))
