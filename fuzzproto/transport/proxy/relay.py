"""The proxy itself: it joins each program's connection with one of our own to the other program."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

from fuzzproto.config.settings import Settings
from fuzzproto.replay.player import Outcome
from fuzzproto.session.model import Side
from fuzzproto.transport.base import Connector, Hosts, Listener, PeerAddress, Stream, Transport
from fuzzproto.transport.ip import IpTransport
from fuzzproto.transport.proxy.events import Closed, InputEnded, Opened, Passed, ProxyEvent, StartedTls
from fuzzproto.transport.proxy.port_forwards import PortForward, PortForwards
from fuzzproto.transport.proxy.relay_end import RelayEnd
from fuzzproto.transport.proxy.tls_bridge import TlsBridge, is_whole_hello
from fuzzproto.transport.pump import Pump
from fuzzproto.transport.tcp import Tcp
from fuzzproto.transport.tls import Tls
from fuzzproto.transport.tls_layer import client_hello_offset

_CONNECT_SECONDS = 10
_MOST_DATAGRAM_CLIENTS = 240  # nothing shows that one has left, so the oldest makes room
_CLIENT_REMEDY = "it must speak TLS, and accept our certificate (curl -k) or the one in --listen-cert"


class ProxySide(NamedTuple):
    transport: Transport
    settings: Settings


@dataclass
class _Relayed:
    """One connection, as its two ends."""

    number: int
    server: RelayEnd
    hosts: dict[Side, Hosts] | None  # None where announced ports are not followed
    control: "_Relayed | None"  # the connection that has announced its port
    may_switch: bool = False  # a handshake from the client is a step of the conversation, which we take part in
    is_opaque: bool = False
    hello: bytes | None = None  # what has come of that handshake's first record


class Proxy:
    def __init__(self, own: ProxySide, target: ProxySide, tell: Callable[[ProxyEvent], None]) -> None:
        """`own` is where we listen."""
        self._own, self._target, self._tell = own.transport, target.transport, tell
        host = self._target.host.partition("%")[0] if isinstance(self._target, IpTransport) else ""
        self._tls = TlsBridge(target.settings, host, own.settings.cert)
        # Then the bridge does the handshakes, since the one with the client has to wait for that with the server.
        self._is_all_tls = isinstance(self._own, Tls) and isinstance(self._target, Tls)
        listen_on, connect_to = (_bare(each) if self._is_all_tls else each for each in (self._own, self._target))
        self._connect = connect_to.connector(target.settings)
        self._listener = _private_listener(listen_on, own.settings)
        self._numbers = count(1)
        self._relayed: dict[RelayEnd, _Relayed] = {}
        self._pump = Pump[RelayEnd]()
        self._pump.listen(self._listener)
        self._ports = PortForwards({self._own.port or 0, self._target.port or 0}, self._pump.wake_on)

    def turn(self, wait: float) -> None:
        """Relays what there is, after waiting that long at most."""
        pump = self._pump
        pump.turn(0 if any(each.listener.has_queued for each in self._ports.forwards) else wait, self._accept)
        for forward in self._ports.forwards:
            for stream, peer in forward.listener.arrivals():
                self._accept_announced(forward, stream, peer)
        for end in pump.connections:
            if end.connect_by and end.stream.is_connected():
                end.connect_by = None
            elif end.connect_by and pump.clock() > end.connect_by:
                end.on_end(Outcome.UNANSWERED)
        for end in pump.close_finished():
            relayed = self._relayed.pop(end)
            if (problem := self._problem_of(end, relayed)) or end.other.finished:
                self._tell(Closed(relayed.number, problem))

    def close(self) -> None:
        self._pump.close_all()
        self._ports.close()
        self._listener.close()

    def _accept(self, stream: Stream, peer: PeerAddress) -> None:
        host, port, *_ = peer if isinstance(peer, tuple) else (None, 0)
        opened = Opened(next(self._numbers), Side.CLIENT, port, 0, stream.datagrams)
        if not (relayed := self._join(stream, opened, self._connect)):
            return
        to_client, to_server = self._own.hosts(host) if host else None, self._target.hosts(None)
        if to_client and to_server:
            relayed.hosts = {Side.CLIENT: to_client, Side.SERVER: to_server}
        if self._is_all_tls:
            relayed.hello = b""

    def _accept_announced(self, forward: PortForward, stream: Stream, peer: PeerAddress) -> None:
        host, port, *_ = peer
        if host != forward.allowed_host:
            stream.discard()
            return
        opened = Opened(next(self._numbers), forward.announcer.other, port, forward.announced_port, stream.datagrams)
        if relayed := self._join(stream, opened, forward.connect):
            relayed.control = next((each for each in self._relayed.values() if each.number == forward.control), None)
            relayed.may_switch = True

    def _join(self, stream: Stream, opened: Opened, connect: Connector) -> _Relayed | None:
        self._tell(opened)
        try:
            ours = RelayEnd(connect(), opened.opener.other, is_accepted=False)
        except OSError:
            stream.discard()
            self._tell(Closed(opened.connection, self._unreachable))
            return None
        theirs = RelayEnd(stream, opened.opener, is_accepted=True)
        theirs.other, ours.other = ours, theirs
        ours.connect_by = self._pump.clock() + _CONNECT_SECONDS
        relayed = _Relayed(opened.connection, ours if ours.side is Side.SERVER else theirs, None, None)
        for end in (theirs, ours):
            self._relayed[end] = relayed
            end.on_input = partial(self._take, relayed)
            end.on_input_end = lambda end: self._tell(InputEnded(opened.connection, end.side))
        if stream.datagrams and len(ends := self._pump.unfinished()) >= 2 * _MOST_DATAGRAM_CLIENTS:
            ends[0].on_end(Outcome.RESET)
        self._pump.add(theirs, ours)
        return relayed

    def _take(self, relayed: _Relayed, end: RelayEnd, data: bytes, now: float) -> None:
        is_plain_client = end.side is Side.CLIENT and not (end.layer or end.other.layer or end.stream.datagrams)
        if (
            is_plain_client
            and relayed.hello is None
            and not relayed.is_opaque
            and (at := client_hello_offset(data)) is not None
        ):
            if relayed.may_switch or at:
                self._pass(relayed, end, data[:at], now)
                relayed.hello, data = b"", data[at:]
            else:  # the user has asked for plain TCP, so its TLS passes as it is
                relayed.hosts, relayed.is_opaque = None, True
        if not is_plain_client or relayed.hello is None:
            self._pass(relayed, end, data, now)
            return
        relayed.hello += data
        if is_whole_hello(relayed.hello):
            resume = relayed.control.server.layer if relayed.control else None
            self._tls.start(end, relayed.hello, resume, lambda alpn: self._tell(StartedTls(relayed.number, alpn)), now)

    def _pass(self, relayed: _Relayed, end: RelayEnd, data: bytes, now: float) -> None:
        if not data and not end.stream.datagrams:
            return
        self._tell(Passed(relayed.number, end.side, data))
        relayed.may_switch = True
        if relayed.hosts:
            data = self._ports.rewritten(data, end.side, relayed.hosts, relayed.number)
        end.other.forward(data, now)

    @property
    def _unreachable(self) -> str:
        return f"cannot connect to {self._target}; is it running?"

    def _problem_of(self, end: RelayEnd, relayed: _Relayed) -> str:
        if end.layer and end.layer.error:
            remedy = _CLIENT_REMEDY if end.side is Side.CLIENT else self._target.handshake_remedy()
            return f"TLS with the {end.side} failed; {remedy}"
        if end.was_refused and relayed.control:
            return f"the {end.side} has announced a port, but cannot be reached there"
        return self._unreachable if end.was_refused and end.side is Side.SERVER else ""


def _bare(transport: Transport) -> Transport:
    assert isinstance(transport, Tls)
    return Tcp(transport.host, transport.port, transport.address, transport.source)


def _private_listener(transport: Transport, settings: Settings) -> Listener:
    """If it has a file, only we may connect to that."""
    mask = os.umask(0o177)
    try:
        return transport.listener(settings, None)
    finally:
        os.umask(mask)
