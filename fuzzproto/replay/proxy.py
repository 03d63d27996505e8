"""A relay between a real client and its server that reports what passes. TLS ends here, on both sides."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from twisted.internet import protocol
from twisted.internet.error import CannotListenError
from twisted.internet.interfaces import IHalfCloseableProtocol
from zope.interface import implementer

from fuzzproto.errors import JobError
from fuzzproto.replay.endpoint import Endpoint
from fuzzproto.session.model import Side

_MOST_UDP_CLIENTS = 500


class Opened(NamedTuple):
    connection: int
    client_port: int


class Passed(NamedTuple):
    connection: int
    sender: Side
    data: bytes


class Closed(NamedTuple):
    connection: int
    problem: str = ""


Event = Opened | Passed | Closed
Wrap = Callable[[Any], Any]  # puts TLS around a Twisted factory


class Route(NamedTuple):
    """`tell` must only queue the event: the reactor would swallow an exception."""

    reactor: Any
    target: Endpoint
    tell: Callable[[Event], None]
    wrap_listener: Wrap | None = None
    wrap_target: Wrap | None = None


@contextmanager
def listening(listen: Endpoint, route: Route) -> Iterator[int]:
    """Relays while the reactor is turned. Yields the port."""
    reactor = route.reactor
    factory = route.wrap_listener(_Listener(route)) if route.wrap_listener else _Listener(route)
    try:
        if listen.scheme == "unix":
            port = reactor.listenUNIX(listen.host, factory, mode=0o600)
        elif listen.datagrams:
            port = reactor.listenUDP(listen.port or 0, _UdpListener(route), listen.address, maxPacketSize=1 << 16)
        else:
            port = reactor.listenTCP(listen.port or 0, factory, interface=listen.address)
    except CannotListenError as error:
        raise JobError(f"cannot listen on {listen}: {error.socketError.strerror}; choose another --listen") from None
    try:
        yield getattr(port.getHost(), "port", 0)
    finally:
        if listen.scheme == "unix":
            Path(listen.host).unlink(missing_ok=True)


@implementer(IHalfCloseableProtocol)
class _End(protocol.Protocol):
    """Our connection to one of the two programs. What it reads goes out through its `other`."""

    transport: Any

    def __init__(self, route: Route, number: int, side: Side) -> None:
        self._route, self._number, self._side = route, number, side
        self.other: _End | None = None
        self._early: list[bytes] = []
        self._read_all = self._gone = False

    def connectionMade(self) -> None:
        if self._side is Side.SERVER and self.other:
            self.other.join(self)
            return
        route, target = self._route, self._route.target
        route.tell(Opened(self._number, getattr(self.transport.getPeer(), "port", 0)))
        factory = _Caller(route, self._number, self)
        wrapped = route.wrap_target(factory) if route.wrap_target else factory
        if target.scheme == "unix":
            route.reactor.connectUNIX(target.host, wrapped)
        else:
            route.reactor.connectTCP(target.address, target.port, wrapped, timeout=10)

    def join(self, server: "_End") -> None:
        self.other = server
        server.transport.writeSequence(self._early)
        if self._gone:
            server.transport.loseConnection()
        elif self._read_all:
            self.readConnectionLost()

    def dataReceived(self, data: bytes) -> None:
        self._route.tell(Passed(self._number, self._side, data))
        if self.other:
            self.other.transport.write(data)
        else:
            self._early.append(data)

    def readConnectionLost(self) -> None:
        """A client may finish sending and still wait for the answer."""
        self._read_all = True
        if not (other := self.other):
            return
        if other._read_all or self._side is Side.SERVER:
            self.transport.loseConnection()
            other.transport.loseConnection()
        elif not self._route.wrap_target:  # TLS has no half-close
            other.transport.loseWriteConnection()

    def writeConnectionLost(self) -> None:
        pass

    def connectionLost(self, reason: Any = None) -> None:
        self._gone = True
        if self.other:
            self.other.transport.loseConnection()
        is_tls_error = reason and type(reason.value).__module__.startswith("OpenSSL")
        if is_tls_error and "unexpected eof" not in str(reason.value).lower():
            remedy = (
                "it must speak TLS, and accept our certificate (curl -k) or the one in --listen-cert"
                if self._side is Side.CLIENT
                else "check the scheme, --cert and --sni"
            )
            self._route.tell(Closed(self._number, f"TLS with the {self._side} failed; {remedy}"))
        elif not self.other or self.other._gone:
            self._route.tell(Closed(self._number))


class _Listener(protocol.Factory):
    noisy = False

    def __init__(self, route: Route) -> None:
        self._route, self._numbers = route, count(1)

    def buildProtocol(self, addr: Any) -> _End:
        return _End(self._route, next(self._numbers), Side.CLIENT)


class _Caller(protocol.ClientFactory):
    noisy = False

    def __init__(self, route: Route, number: int, client: _End) -> None:
        self._route, self._number, self._client = route, number, client

    def buildProtocol(self, addr: Any) -> _End:
        server = _End(self._route, self._number, Side.SERVER)
        server.other = self._client
        return server

    def clientConnectionFailed(self, connector: Any, reason: Any) -> None:
        self._route.tell(Closed(self._number, f"cannot connect to {self._route.target}; is it running?"))
        self._client.transport.loseConnection()


class _UdpListener(protocol.DatagramProtocol):
    noisy = False
    transport: Any

    def __init__(self, route: Route) -> None:
        self._route, self._numbers = route, count(1)
        self._relays: dict[Any, _UdpRelay] = {}

    def datagramReceived(self, datagram: bytes, addr: Any) -> None:
        if addr not in self._relays:
            if len(self._relays) == _MOST_UDP_CLIENTS:
                self._relays.pop(next(iter(self._relays))).transport.stopListening()
            relay = self._relays[addr] = _UdpRelay(self._route, next(self._numbers), self.transport, addr)
            ipv6 = ":" in self._route.target.address
            own = self._route.target.address if self._route.target.is_local else "::" * ipv6
            self._route.reactor.listenUDP(0, relay, own, maxPacketSize=1 << 16)
            self._route.tell(Opened(relay.number, addr[1]))
        self._relays[addr].forward(datagram)


class _UdpRelay(protocol.DatagramProtocol):
    """One client's own port toward the server."""

    noisy = False
    transport: Any

    def __init__(self, route: Route, number: int, listener: Any, client: Any) -> None:
        self._route, self.number, self._listener, self._client = route, number, listener, client
        self._server = (route.target.address, route.target.port)

    def forward(self, datagram: bytes) -> None:
        self._route.tell(Passed(self.number, Side.CLIENT, datagram))
        self.transport.write(datagram, self._server)

    def datagramReceived(self, datagram: bytes, addr: Any) -> None:
        if addr[:2] == self._server:
            self._route.tell(Passed(self.number, Side.SERVER, datagram))
            self._listener.write(datagram, self._client)
