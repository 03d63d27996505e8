"""Finds the flows whose port was announced in a message of another flow, shortly before they began."""

import ipaddress
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from fuzzproto.capture.flow import FIRST_USER_PORT, Flow
from fuzzproto.infer.channels.place import Place
from fuzzproto.infer.text_tokens import is_text_message
from fuzzproto.session.model import Side, TransportType, host_of, port_of
from fuzzproto.session.numbers import DECIMAL, Codec

_TURNS_SCANNED = 2000  # backwards from a flow's start, most of which may belong to other channels
_TEXT_TURNS, _BINARY_TURNS = 12, 3  # that are searched
_LONGEST_TEXT = 1 << 16
_LONGEST_BINARY = 160  # without the host's address beside it; in more bytes, any two turn up by chance
_MOST_REUSES = 8  # of a port that was announced only once; more flows make it a service
_COMMA = Codec("comma")
_BINARY = (Codec("be", 2), Codec("le", 2))
_ENCRYPTED = re.compile(rb"[\x14-\x17][\x03\xfe]")


class Announcement(NamedTuple):
    place: Place
    codec: Codec
    announcer: Side  # in the flow that holds the place


class AnnouncedFlow(NamedTuple):
    """The first announcement is that of the port to which the flow goes. Over UDP, the other end may have one too."""

    announcements: tuple[Announcement, ...]

    @property
    def control(self) -> int:
        return self.announcements[0].place.flow

    @property
    def opener(self) -> Side:
        return self.announcements[0].announcer.other


class _Said(NamedTuple):
    frame: int
    flow: int
    turn: int


def announced_flows(flows: Mapping[int, Flow]) -> dict[int, AnnouncedFlow]:
    """A port that is first used unannounced is a service of its own, whatever mentions it later."""
    services: dict[tuple[str, TransportType], list[int]] = {}
    for number, flow in flows.items():
        if not flow.transport.is_raw:
            services.setdefault((port_of(flow.server), flow.transport), []).append(number)
    if len(services) < 2:
        return {}
    search = _PortSearch(flows)
    for numbers in services.values():
        search.try_service(sorted(numbers, key=lambda number: flows[number].opened or flows[number].first_frame))
    return search.found


class _PortSearch:
    def __init__(self, flows: Mapping[int, Flow]) -> None:
        self._flows = flows
        self.found: dict[int, AnnouncedFlow] = {}
        self._by_hosts: dict[frozenset[str], list[_Said]] = {}
        for number, flow in flows.items():
            said = (_Said(turn.frames[0][1], number, index) for index, turn in enumerate(flow.turns))
            self._by_hosts.setdefault(_hosts(flow), []).extend(said)
        for said_between in self._by_hosts.values():
            said_between.sort()

    def try_service(self, numbers: Sequence[int]) -> None:
        found: dict[int, AnnouncedFlow] = {}
        for number in numbers:
            flow = self._flows[number]
            recent = list(islice(self._before(flow), _TEXT_TURNS))
            first = self._announcement(flow.server, recent)
            earlier = next(reversed(found.values()), None)
            if first:
                same_flow = [said for said in recent if said.flow == first.place.flow and flow.transport.has_datagrams]
                second = self._announcement(flow.client, same_flow, first.announcer.other)
                found[number] = AnnouncedFlow((first, second) if second else (first,))
            elif earlier and _hosts(flow) == _hosts(self._flows[earlier.control]) and len(numbers) <= _MOST_REUSES:
                found[number] = earlier
            else:
                return
        self.found |= found

    def _before(self, flow: Flow) -> Iterator[_Said]:
        """The latest first."""
        between = self._by_hosts[_hosts(flow)]
        start = bisect_left(between, _Said(flow.opened or flow.first_frame, 0, 0))
        for said in map(between.__getitem__, reversed(range(max(0, start - _TURNS_SCANNED), start))):
            if said.flow not in self.found and self._flows[said.flow].server != flow.server:
                yield said

    def _announcement(self, address: str, recent: Sequence[_Said], by: Side | None = None) -> Announcement | None:
        """The latest mention of the port by its own host, unless that only repeats the other side's message."""
        host, port = host_of(address), int(port_of(address))
        best = None
        for age, said in enumerate(recent if port >= FIRST_USER_PORT else ()):
            turn = self._flows[said.flow].turns[said.turn]
            if best and (said.flow != best.place.flow or turn.sender is best.announcer):
                break
            mention = _mention(turn.data, host, port, age < _BINARY_TURNS)
            if mention and host_of(turn.src) == host and by in (None, turn.sender):
                start, end, codec = mention
                was_repeat, best = best, Announcement(Place(said.flow, said.turn, start, end), codec, turn.sender)
                if was_repeat:
                    break
            elif best:
                break
        return best


def _hosts(flow: Flow) -> frozenset[str]:
    return frozenset((host_of(flow.client), host_of(flow.server)))


def _mention(data: bytes, host: str, port: int, may_be_binary: bool) -> tuple[int, int, Codec] | None:
    if _ENCRYPTED.match(data):
        return None
    if is_text_message(data):
        for before, codec in ((rb"(?<=[0-9],)", _COMMA), (rb"(?<![0-9A-Za-z.])", DECIMAL)):
            if found := re.search(before + codec.encode(port) + rb"(?![0-9A-Za-z]|,[0-9])", data[:_LONGEST_TEXT]):
                return *found.span(), codec
    elif may_be_binary and (len(data) <= _LONGEST_BINARY or _holds_address(data, host)):
        for codec in _BINARY:
            if (at := data.rfind(codec.encode(port))) >= 0:
                return at, at + codec.width, codec
    return None


def _holds_address(data: bytes, host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).packed in data
    return False
