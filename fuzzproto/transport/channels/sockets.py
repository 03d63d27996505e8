"""The sockets of channels whose port is announced in a message. They exchange bytes with the peer's host alone."""

import socket
from collections.abc import Callable

from fuzzproto.transport.base import Hosts, Stream
from fuzzproto.transport.sockets import READ_SIZE, SocketStream
from fuzzproto.transport.tcp import AcceptedTcpStream, TcpSocketStream


def bound_socket(hosts: Hosts, datagrams: bool) -> socket.socket:
    """On a free port of the address at which the peer knows us."""
    family, kind, _, _, address = socket.getaddrinfo(
        hosts.own, 0, type=socket.SOCK_DGRAM if datagrams else socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST
    )[0]
    sock = socket.socket(family, kind)
    try:
        sock.setblocking(False)
        sock.bind(address)
    except OSError:
        sock.close()
        raise
    return sock


def connect_to_peer(hosts: Hosts, port: int) -> Stream:
    """A refusal shows at the first read."""
    sock = bound_socket(hosts, datagrams=False)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.connect_ex(_address(hosts, port))
    return TcpSocketStream(sock)


def accept_peer(listener: socket.socket, hosts: Hosts) -> Stream | None:
    """None if the peer has not come yet. Anyone else is turned away."""
    try:
        sock, (host, *_) = listener.accept()
    except OSError:
        return None
    if not _is_peer(host, hosts):
        sock.close()
        return None
    sock.setblocking(False)
    return AcceptedTcpStream(sock)


class PeerDatagrams(SocketStream):
    """Sends to the port that the peer has announced, or else to the one that it has last sent from."""

    def __init__(self, sock: socket.socket, hosts: Hosts, announced: Callable[[], int | None]) -> None:
        super().__init__(sock, datagrams=True)
        self._hosts, self._announced = hosts, announced
        self._heard_from: int | None = None

    def send(self, data: bytes | memoryview) -> int:
        if port := self._announced() or self._heard_from:
            return self.sock.sendto(data, _address(self._hosts, port))
        return len(data)  # a datagram can always be lost

    def receive(self) -> bytes:
        data, (host, port, *_) = self.sock.recvfrom(READ_SIZE)
        if not _is_peer(host, self._hosts):
            raise BlockingIOError
        self._heard_from = port
        return data


def _address(hosts: Hosts, port: int) -> tuple[object, ...]:
    return socket.getaddrinfo(hosts.peer, port, flags=socket.AI_NUMERICHOST)[0][4]


def _is_peer(host: str, hosts: Hosts) -> bool:
    return host.partition("%")[0] in (hosts.peer.partition("%")[0], hosts.own)
