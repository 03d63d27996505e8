"""The channels of one conversation, as a single stream that sends each packet where the player's route says."""

import errno
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from fuzzproto.replay.channel_plan import ChannelPlan
from fuzzproto.replay.channel_player import ChannelPlayer, Route
from fuzzproto.replay.player import Outcome
from fuzzproto.session.model import ChannelAction, Side
from fuzzproto.transport.base import Interest, PeerAddress, Stream
from fuzzproto.transport.channels.access import ChannelAccess
from fuzzproto.transport.channels.open_channel import OpenChannel
from fuzzproto.transport.channels.sockets import PeerDatagrams, accept_peer, bound_socket, connect_to_peer
from fuzzproto.transport.connection import failure_outcome

_MOST_OPEN = 24  # sockets; a case may open one channel hundreds of times


class ChannelSet(Stream):
    """A channel opens when it is first used. Packets leave in order, so one whose channel is not ready holds up all."""

    def __init__(
        self, access: ChannelAccess, player: ChannelPlayer, accepted: tuple[Stream, PeerAddress] | None = None
    ) -> None:
        """`accepted` is the client's own connection, if we are the server."""
        self._access, self._player, self._renderer = access, player, player.renderer
        self._side, self._plans = player.renderer.recording.side, player.renderer.recording.channel_plans
        self._current: dict[int, OpenChannel] = {}  # by number
        self._open: dict[OpenChannel, ChannelPlan] = {}  # also those that a second opening has replaced
        self._bound: dict[int, tuple[Route, socket.socket]] = {}  # by the channel for which we have announced it
        self._failed: dict[int, Outcome] = {}  # channels that could not be opened
        self._is_under_way = False  # the first route's packet has been handed to its channel
        self._problem, self._is_refused = "", False
        stream, peer = accepted or (None, None)
        self._hosts = access.hosts(peer[0] if isinstance(peer, tuple) else None)
        self._renderer.endpoints = self
        if stream:
            self._add(Route(0, 0), stream, is_ours=False)

    # For the renderer.

    def host(self, side: Side) -> str:
        """Where there is no network, loopback stands in, so that a recorded address is never sent."""
        if not self._hosts:
            return "127.0.0.1"
        return self._hosts.own if side is self._side else self._hosts.peer

    def own_port(self, session: int, channel: int) -> int:
        """Opens a port for the peer to come to. Zero if that cannot be done."""
        route = Route(session, channel)
        datagrams = self._plan(route).transport.has_datagrams
        if channel not in self._bound and self._hosts:
            with suppress(OSError):
                self._bound[channel] = route, bound_socket(self._hosts, datagrams)
        if channel not in self._bound:
            return 0
        _, sock = self._bound[channel]
        port = int(sock.getsockname()[1])
        if not datagrams:
            sock.listen()
            self._current.pop(channel, None)
        elif channel not in self._current and self._hosts:
            self._add(route, PeerDatagrams(sock.dup(), self._hosts, partial(self._renderer.ports.get, channel)), True)
        self._failed.pop(channel, None)
        return port

    # For the connection.

    @property
    def is_refused(self) -> bool:
        """Whether the server does not take connections on its own port."""
        return self._is_refused or any(
            channel.ending is Outcome.REFUSED and not plan.is_announced and channel.stream.layer is channel.layer
            for channel, plan in self._open.items()
        )

    @property
    def problem(self) -> str:
        return self._problem or next(filter(None, (channel.layer_problem for channel in self._open)), "")

    @property
    def awaits_arrival(self) -> bool:
        return bool(self._player.routes) and self._number(self._player.routes[0]) not in self._current

    def interests(self) -> Iterator[Interest]:
        for channel in self._open:
            if not channel.finished and channel.stream.fileno() >= 0:
                yield Interest(channel.stream.fileno(), channel.is_reading, bool(channel.outbox))
        yield from (Interest(listener.fileno(), True, False) for _, listener in self._listeners())

    def poll(self, now: float) -> bool:
        """Moves the bytes of every channel. Returns whether there were any."""
        has_moved = self._accept()
        for channel, plan in list(self._open.items()):
            has_moved = channel.poll(now) or has_moved
            if channel.ending and plan.is_announced:  # the peer may be waiting for that, to say that it is done
                channel.end_sending(now)
        return has_moved

    def take(self) -> bytes | None:
        """The next bytes that have come on the awaited channel."""
        route = self._player.awaited
        if not route or (self._player.routes and self._number(route) not in self._current):
            return None
        channel = self._channel(route)
        return channel.take() if channel else None

    def ending(self) -> Outcome | None:
        """How the awaited channel has ended, if it has."""
        if not (route := self._player.awaited):
            return None
        channel = self._current.get(self._number(route))
        how = channel.ending if channel else self._failed.get(self._number(route))
        return Outcome.CLOSED if how is Outcome.REFUSED else how

    def give_up(self) -> None:
        """Drops the packet that holds the others up, and ends its channel."""
        route, self._is_under_way = self._player.routes[0], True
        if channel := self._current.get(self._number(route)):
            channel.on_end(Outcome.UNANSWERED)
        else:
            self._failed[self._number(route)] = Outcome.UNANSWERED

    # As a stream.

    def fileno(self) -> int:
        return -1

    def send(self, data: bytes | memoryview) -> int:
        route = self._player.routes[0]
        if not self._is_under_way:
            self._carry_out(route, bytes(data), time.monotonic())
            self._is_under_way = True
        if (channel := self._current.get(self._number(route))) and channel.is_busy:
            raise BlockingIOError(errno.EAGAIN, "the channel is not ready")
        self._player.routes.popleft()
        self._is_under_way = False
        return len(data)

    def receive(self) -> bytes:
        raise BlockingIOError  # the connection uses `take`

    def acknowledge(self) -> None:
        if self._player.awaited and (channel := self._current.get(self._number(self._player.awaited))):
            channel.stream.acknowledge()

    def close(self, peer_has_closed: bool) -> None:
        self._problem = self.problem
        for channel in list(self._open):
            self._close(channel)
        for _, sock in self._bound.values():
            sock.close()

    def _carry_out(self, route: Route, data: bytes, now: float) -> None:
        """Raises BlockingIOError while the peer has yet to open the channel, or to start TLS on it."""
        plan, number = self._plan(route), self._number(route)
        is_shared = self._access.is_exclusive and not plan.is_announced
        if route.action is ChannelAction.OPEN and not is_shared and number not in self._bound:
            self._failed.pop(number, None)
            self._current.pop(number, None)
        elif route.action is ChannelAction.CLOSE and (is_shared or number not in self._current):
            return
        channel = self._channel(route)
        if not channel and number in self._failed:
            return
        awaits_tls = plan.is_announced and plan.tls_starter is self._side.other
        if not channel or channel.is_busy or (awaits_tls and not channel.layer and not channel.ending):
            raise BlockingIOError(errno.EAGAIN, "the channel is not ready")
        if not route.action:
            channel.send(data, now)
        elif route.action is ChannelAction.CLOSE:
            channel.end_sending(now)
        elif route.action is ChannelAction.START_TLS and not (channel.layer or channel.ending or channel.is_closing):
            first = next((each.layer for each in self._open if each.layer), None)
            channel.start_tls(self._access.tls_client.new_layer(resume=first), now)

    def _channel(self, route: Route) -> OpenChannel | None:
        """Opens it if need be. None if that has failed, or if the peer has yet to come."""
        number = self._number(route)
        if number not in self._current and number not in self._failed:
            try:
                self._open_channel(route)
            except OSError as error:
                self._failed[number] = failure_outcome(error)
                if not self._plan(route).is_announced and self._failed[number] is Outcome.REFUSED:
                    self._problem, self._is_refused = error.strerror or "", True
        return self._current.get(number)

    def _open_channel(self, route: Route) -> None:
        plan, hosts, ports, number = self._plan(route), self._hosts, self._renderer.ports, self._number(route)
        if not plan.is_announced and self._access.connect:
            self._close_earlier(route)
            self._add(route, self._access.connect(), is_ours=True)
        elif number in self._bound:
            self._accept()
        elif not plan.is_announced or not hosts or not (port := ports.get(number)):
            raise ConnectionResetError
        elif plan.transport.has_datagrams:
            self._add(route, PeerDatagrams(bound_socket(hosts, True), hosts, partial(ports.get, number)), True, port)
        else:
            self._add(route, connect_to_peer(hosts, port), is_ours=True, port=port)

    def _listeners(self) -> list[tuple[Route, socket.socket]]:
        return [(route, sock) for route, sock in self._bound.values() if sock.type == socket.SOCK_STREAM]

    def _accept(self) -> bool:
        """At once, since the peer may have to send all of a file before it answers on another channel."""
        has_accepted = False
        for route, listener in self._listeners():
            if self._hosts and (stream := accept_peer(listener, self._hosts)):
                self._add(route, stream, is_ours=False, port=listener.getsockname()[1])
                has_accepted = True
        return has_accepted

    def _add(self, route: Route, stream: Stream, is_ours: bool, port: int = 0) -> None:
        plan, transcript = self._plan(route), self._player.transcript
        if len(self._open) >= _MOST_OPEN:
            self._close(next(each for each in self._open if each is not self._current.get(0)))
        if isinstance(stream, PeerDatagrams) and not port:
            port = stream.sock.getsockname()[1]
            is_ours = False  # so that the port is shown as ours
        log = transcript.new_channel(is_ours, stream.datagrams, port) if transcript else None
        may_answer_tls = any(
            plans[route.channel].tls_starter is self._side.other for plans in self._plans if route.channel < len(plans)
        )
        channel = OpenChannel(stream, log, self._access.tls_server.new_layer if may_answer_tls else None)
        self._current[self._number(route)] = channel
        self._open[channel] = plan
        channel.start(time.monotonic())

    def _close_earlier(self, route: Route) -> None:
        """Closes the connections to the server that were over when this one began, as the recorded client did."""
        legs = self._renderer.recording.sessions[route.session].legs
        first = next(index for index, leg in enumerate(legs) if leg.channel == route.channel)
        for channel in list(self._current.values()):
            plan = self._open[channel]
            if not plan.is_announced and plan.last_leg < first:
                self._close(channel)

    def _close(self, channel: OpenChannel) -> None:
        self._player.unawaited += iter(channel.take, None)
        self._current = {number: each for number, each in self._current.items() if each is not channel}
        del self._open[channel]
        channel.close()

    def _plan(self, route: Route) -> ChannelPlan:
        return self._plans[route.session][route.channel]

    def _number(self, route: Route) -> int:
        """Of the channel that a route really uses."""
        if not self._plan(route).is_announced:
            return 0 if self._access.is_exclusive else route.channel  # such a transport has only one
        if route.channel in self._bound or route.channel in self._renderer.ports:
            return route.channel
        return self._renderer.last_announced or route.channel  # its own announcement was left out, or refused
