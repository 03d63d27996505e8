"""Puts the legs of several flows into one order, each on its channel, with what passes between them as tokens."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from fuzzproto.capture.flow import Flow
from fuzzproto.infer.channels.endpoint_tokens import with_port
from fuzzproto.infer.channels.groups import FlowTies
from fuzzproto.infer.channels.place import Place
from fuzzproto.infer.echo_tokens import add_echoes
from fuzzproto.infer.echoes import RepeatedValue
from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.revise import with_echoes_moved, with_leaf
from fuzzproto.session.lost_echoes import without_lost_echoes
from fuzzproto.session.model import Channel, ChannelAction, Leg, Session, Side, TransportType, action_leg, host_of

_DATAGRAMS_KEPT = 4  # from each side of an announced channel, which may be a stream of media
_MOST_VALUES = 64


class TokenizedFlow(NamedTuple):
    flow: Flow
    session: Session


class _Entry(NamedTuple):
    frame: float  # its place in the order
    leg: Leg
    flow: int
    position: int | None = None  # among its flow's legs; None for a leg that is added


def as_channel(flow: Flow) -> Flow:
    """What goes over an announced channel tends to be a file, whose lines are no messages of their own."""
    if flow.transport is TransportType.TCP:
        return replace(flow, is_framed=True)
    kept = [[turn for turn in flow.turns if turn.sender is side][:_DATAGRAMS_KEPT] for side in Side]
    return replace(flow, turns=sorted([*kept[0], *kept[1]], key=lambda turn: turn.frames[0][1]))


def with_tls(session: Session, flow: Flow) -> Session:
    """Adds what the flow shows of TLS: that it was there from the start, or the leg that starts it."""
    if flow.tls_from is None:
        return session
    if not flow.tls_from or flow.transport is not TransportType.TCP:
        return replace(session, tls=replace(flow.tls, is_from_start=True))
    frame = flow.turns[flow.tls_from].frames[0][1] if flow.tls_from < len(flow.turns) else math.inf
    at = next((index for index, leg in enumerate(session.legs) if (leg.frame or 0) >= frame), len(session.legs))
    places = {index: index + 1 if index >= at else index for index in range(len(session.legs))}
    legs = [with_echoes_moved(leg, places) for leg in session.legs]
    legs.insert(at, action_leg(Side.CLIENT, ChannelAction.START_TLS, frame=flow.tls_frame))
    return replace(session, legs=tuple(legs), tls=replace(flow.tls, is_from_start=False))


def joined(parts: Mapping[int, TokenizedFlow], ties: FlowTies) -> Session:
    """`parts` go by their flows' numbers, in order."""
    first = next(iter(parts.values())).session
    return first if len(parts) == 1 else _Joiner(parts, ties).session(first)


class _Joiner:
    def __init__(self, parts: Mapping[int, TokenizedFlow], ties: FlowTies) -> None:
        self._parts, self._ties = {number: _unsplit(part, ties.places(number)) for number, part in parts.items()}, ties
        self._announced = {number: ties.announced[number] for number in parts if number in ties.announced}
        self._services = [number for number in parts if number not in self._announced]
        # Flows that follow one announcement are one channel, which is opened again.
        channels: dict[object, int] = {}
        self._channel_of = {
            number: channels.setdefault(self._announced.get(number, number), len(channels)) for number in parts
        }
        self._entries = self._in_order()
        self._places = {(each.flow, each.position): at for at, each in enumerate(self._entries)}

    def session(self, first: Session) -> Session:
        moved = {
            number: {index: self._places[number, index] for index in range(len(part.session.legs))}
            for number, part in self._parts.items()
        }
        legs = [with_echoes_moved(entry.leg, moved[entry.flow]) for entry in self._entries]
        channels = {channel: self._channel(number) for number, channel in reversed(self._channel_of.items())}
        return replace(
            first,
            legs=self._with_values(self._with_ports(legs)),
            channels=tuple(channels[channel] for channel in sorted(channels)[1:]),
        )

    def _opener(self, number: int) -> Side:
        return self._announced[number].opener if number in self._announced else Side.CLIENT

    def _channel(self, number: int) -> Channel:
        flow = self._parts[number].flow
        ends = (flow.client, flow.server) if self._opener(number) is Side.CLIENT else (flow.server, flow.client)
        return Channel(flow.transport, *ends)

    def _in_order(self) -> list[_Entry]:
        entries = sorted((entry for number in self._parts for entry in self._entries_of(number)), key=_frame)
        for number in self._announced:
            self._add_second_close(entries, number)
        return entries

    def _entries_of(self, number: int) -> Iterator[_Entry]:
        (flow, session), channel, opener = self._parts[number], self._channel_of[number], self._opener(number)
        is_announced, is_stream = number in self._announced, flow.transport is TransportType.TCP

        def action(frame: float, sender: Side, what: ChannelAction) -> _Entry:
            return _Entry(frame, action_leg(sender, what, channel), number)

        frame: float = flow.opened or flow.first_frame - 0.5
        if is_stream and channel and (is_announced or session.legs[0].sender is Side.SERVER):
            yield action(frame, opener, ChannelAction.OPEN)
        main = next(iter(self._parts.values())).session
        if is_stream and flow.tls_from == 0 and (is_announced or not main.tls.is_from_start):
            frame = flow.tls_frame or frame
            yield action(frame, Side.CLIENT, ChannelAction.START_TLS)
        for index, leg in enumerate(session.legs):
            # Of requests that overlap, each is played with its answer, since one reply is awaited at a time.
            is_answer = index and leg.sender is Side.SERVER and session.legs[index - 1].sender is Side.CLIENT
            if is_announced or len(self._services) == 1 or not is_answer:
                frame = max(frame, leg.frame or 0)
            sender = leg.sender if opener is Side.CLIENT or leg.action else leg.sender.other
            yield _Entry(frame, replace(leg, sender=sender, channel=channel), number, index)
        closed = max(frame, flow.closed.frame) if flow.closed else math.inf
        if is_stream and is_announced and flow.closed:
            yield action(closed, opener if flow.closed.sender is Side.CLIENT else opener.other, ChannelAction.CLOSE)
        elif is_stream and not is_announced and any(frame < start < closed for start in self._service_starts()):
            yield action(closed, Side.CLIENT, ChannelAction.CLOSE)  # or it would be closed when the next one opens

    def _service_starts(self) -> Iterator[int]:
        return (self._parts[number].flow.opened or self._parts[number].flow.first_frame for number in self._services)

    def _add_second_close(self, entries: list[_Entry], number: int) -> None:
        """It comes just before that side's next message. As a leg, it can be moved forward by a mutation."""
        for at, entry in enumerate(entries):
            if entry.flow == number and entry.leg.action is ChannelAction.CLOSE:
                side = entry.leg.sender.other
                following = (later for later in range(at, len(entries)) if entries[later].leg.sender is side)
                entries.insert(next(following, len(entries)), entry._replace(leg=replace(entry.leg, sender=side)))
                return

    def _locate(self, place: Place) -> tuple[int, int] | None:
        """The index of the leg that holds the place, and the offset in it."""
        if place.flow not in self._parts:
            return None
        flow, session = self._parts[place.flow]
        offset, starts = place.offset_in(flow), [0, *accumulate(len(leg.data) for leg in session.legs)]
        index = bisect_right(starts, offset) - 1
        if index == len(session.legs) or offset + place.end - place.start > starts[index + 1]:
            return None
        return self._places[place.flow, index], offset - starts[index]

    def _with_ports(self, legs: list[Leg]) -> list[Leg]:
        for number, announced in self._announced.items():
            control = self._parts[announced.control].flow
            hosts = {Side.CLIENT: host_of(control.client), Side.SERVER: host_of(control.server)}
            for place, codec, _ in announced.announcements:
                if located := self._locate(place):
                    at, start = located
                    end = start + place.end - place.start
                    legs[at] = with_port(legs[at], start, end, codec, self._channel_of[number], hosts)
        return [replace(leg, tokens=without_lost_echoes(leg.tokens, legs)) for leg in legs]

    def _with_values(self, plain: list[Leg]) -> tuple[Leg, ...]:
        legs = tuple(plain)
        values = [value for number in self._services for value in self._ties.values_used.get(number, ())]
        for value in values[:_MOST_VALUES]:
            issued, used = self._locate(value.issued), self._locate(value.used)
            if issued and used and issued < used:
                (leg, start), size = used, value.used.end - value.used.start
                carved = list(legs)
                for at, offset in (issued, used):  # this is better evidence than that for a length in the value
                    carved[at] = with_leaf(legs[at], offset, offset + size)
                whole = [replace(each, tokens=without_lost_echoes(each.tokens, carved)) for each in carved]
                legs = add_echoes(whole, [RepeatedValue(leg, start, start + size, *issued)]) or legs
        return legs


def _unsplit(part: TokenizedFlow, places: Iterable[Place]) -> TokenizedFlow:
    """Undoes the splits of a turn that run through one of these values."""
    flow, session = part
    for place in places:
        legs, offset = session.legs, place.offset_in(flow)
        starts = [0, *accumulate(len(leg.data) for leg in legs)]
        first, last = (bisect_right(starts, at) - 1 for at in (offset, offset + place.end - place.start - 1))
        if first < last < len(legs):
            kept = [*range(first), *range(last + 1, len(legs))]
            moved = {index: index if index < first else index - (last - first) for index in kept}
            one = replace(legs[first], tokens=FieldMap(b"".join(leg.data for leg in legs[first : last + 1])).build())
            after = (with_echoes_moved(leg, moved) for leg in legs[last + 1 :])
            session = replace(session, legs=(*legs[:first], one, *after))
    return TokenizedFlow(flow, session)


def _frame(entry: _Entry) -> float:
    return entry.frame
