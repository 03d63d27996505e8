"""Sorts flows into the groups that are played together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from fuzzproto.infer.channels.place import Place
from fuzzproto.infer.channels.ports import AnnouncedFlow
from fuzzproto.infer.channels.values import SharedValue

_MOST_JOINED = 8  # flows in a session, besides those that they need; a longer one would slow every case
_MOST_NEEDED = 32


@dataclass(frozen=True)
class FlowTies:
    """Flows go by their numbers."""

    announced: Mapping[int, AnnouncedFlow] = field(default_factory=dict)
    values: Sequence[SharedValue] = ()

    @cached_property
    def values_used(self) -> dict[int, list[SharedValue]]:
        by_user: dict[int, list[SharedValue]] = {}
        for value in self.values:
            by_user.setdefault(value.used.flow, []).append(value)
        return by_user

    @cached_property
    def _channels(self) -> dict[int, list[int]]:
        by_control: dict[int, list[int]] = {}
        for number, announced in self.announced.items():
            by_control.setdefault(announced.control, []).append(number)
        return by_control

    @cached_property
    def _places(self) -> dict[int, set[Place]]:
        ports = (each.place for announced in self.announced.values() for each in announced.announcements)
        by_flow: dict[int, set[Place]] = {}
        for place in chain(ports, *self.values):
            by_flow.setdefault(place.flow, set()).add(place)
        return by_flow

    def places(self, number: int) -> list[Place]:
        """Where the flow holds what ties it to others."""
        return sorted(self._places.get(number, ()))

    def groups(self, numbers: Iterable[int]) -> Iterator[list[int]]:
        """Each holds some of these flows, with the flows that issue their values, and the channels of all.

        Where very many flows use one login, that flow is in several groups.
        """
        for tied in self.tied(numbers):
            for at in range(0, len(tied), _MOST_JOINED):
                needed = self._with_issuers(tied[at : at + _MOST_JOINED])
                yield sorted([*needed, *(channel for number in needed for channel in self._channels.get(number, ()))])

    def tied(self, numbers: Iterable[int]) -> list[list[int]]:
        """Splits the flows into those that are tied to each other, however indirectly."""
        parents: dict[int, int] = {}

        def root(number: int) -> int:
            while (parent := parents.get(number, number)) != number:
                parents[number] = number = parents.get(parent, parent)
            return number

        pairs = [(value.issued.flow, value.used.flow) for value in self.values]
        for one, other in [*pairs, *((each.control, number) for number, each in self.announced.items())]:
            parents[root(other)] = root(one)
        by_root: dict[int, list[int]] = {}
        for number in numbers:
            by_root.setdefault(root(number), []).append(number)
        return list(by_root.values())

    def _with_issuers(self, numbers: Sequence[int]) -> list[int]:
        needed = list(numbers)
        for number in needed:  # it grows meanwhile
            for value in self.values_used.get(number, ()):
                if value.issued.flow not in needed and len(needed) < _MOST_NEEDED:
                    needed.append(value.issued.flow)
        return needed
