"""udp://HOST:PORT"""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from fuzzproto.config.settings import Settings
from fuzzproto.extend.model import Model
from fuzzproto.session.model import Session, Side, port_of
from fuzzproto.transport.base import Connector, Listener, PeerAddress, Stream
from fuzzproto.transport.ip import IpTransport, bind_source
from fuzzproto.transport.sockets import (
    IS_LINUX,
    READ_SIZE,
    DatagramListener,
    SocketStream,
    new_socket,
    start_connecting,
    transaction_key,
)

_IP_RECVERR, _IPV6_RECVERR = 11, 25


class _PortFollowingStream(SocketStream):
    """For a server that answers from another port, as in TFTP. It follows the port, and never the host."""

    def __init__(self, sock: socket.SocketType, peer: PeerAddress) -> None:
        super().__init__(sock, datagrams=True)
        self._peer = peer
        if IS_LINUX and sock.family == socket.AF_INET6:  # an unconnected socket hears of a closed port only on request
            sock.setsockopt(socket.IPPROTO_IPV6, _IPV6_RECVERR, 1)
        elif IS_LINUX:
            sock.setsockopt(socket.IPPROTO_IP, _IP_RECVERR, 1)

    def send(self, data: bytes | memoryview) -> int:
        return self.sock.sendto(data, self._peer)

    def receive(self) -> bytes:
        data, sender = self.sock.recvfrom(READ_SIZE)
        if sender[0] != self._peer[0]:
            raise BlockingIOError
        self._peer = sender
        return data


@dataclass(frozen=True)
class Udp(IpTransport):
    follows_port: bool = False

    scheme = "udp"
    example = "udp://[::1]:53"

    @property
    def datagrams(self) -> bool:
        return True

    @property
    def takes_batches(self) -> bool:
        return not (self.is_group or self.is_encrypted)

    def for_sessions(self, sessions: Sequence[Session]) -> Self:
        return replace(self, follows_port=self.follows_port or any(map(_answers_from_another_port, sessions)))

    def connector(self, settings: Settings) -> Connector:
        family, kind, peer, source = int(self.family), int(socket.SOCK_DGRAM), self.peer, self.source

        def connect() -> Stream:
            sock = new_socket(family, kind, self)
            if source:
                bind_source(sock, source)
            if self.follows_port:
                return _PortFollowingStream(sock, peer)
            start_connecting(sock, peer, self, has_fixed_port=bool(source and source.port))
            return SocketStream(sock, datagrams=True)

        return connect

    def listener(self, settings: Settings, model: Model | None) -> Listener:
        return DatagramListener(self.listening_socket(settings.interface), partial(transaction_key, model))


def _answers_from_another_port(session: Session) -> bool:
    answers = (leg for leg in session.legs if leg.sender is Side.SERVER and not leg.action and not leg.channel)
    return any(port_of(leg.src) != port_of(session.server) for leg in answers)
