"""What every source of cases does, and the simplest one."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from fuzzproto.evolve.corpus import Entry
from fuzzproto.session.case import Case


class Source:
    def __init__(self, share: float) -> None:
        self.share = share  # of the cases, against that of the others

    def hand(self, most: int) -> list[Case]:
        """Empty if it has nothing for now."""
        raise NotImplementedError

    def admit(self, entry: Entry) -> None:
        """Is told of each case that the corpus keeps."""


class Queue(Source):
    """Plays lists of cases, one list after the other."""

    def __init__(self, share: float, cases: Iterable[Case] = ()) -> None:
        super().__init__(share)
        self._lists: deque[Iterator[Case]] = deque([iter(cases)])

    def add(self, cases: Iterable[Case], is_urgent: bool = False) -> None:
        (self._lists.appendleft if is_urgent else self._lists.append)(iter(cases))

    def hand(self, most: int) -> list[Case]:
        while self._lists:
            if cases := list(islice(self._lists[0], most)):
                return cases
            self._lists.popleft()
        return []
