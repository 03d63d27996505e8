"""The socket on which clients come, and a wire for each of their transactions."""

import errno
import socket
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any

from fuzzproto.errors import JobError
from fuzzproto.replay.endpoint import Endpoint
from fuzzproto.replay.tls import TlsFilter, TlsServer
from fuzzproto.replay.wire import Wire

_BACKLOG = 512
_MOST_AT_ONCE = 64
_MOST_QUEUED = 256
_NO_ADDRESS, _EVERYONE = "0.0.0.0", "255.255.255.255"

# A datagram's transaction, from its bytes and its sender; None if it is not to be answered.
Sorter = Callable[[bytes, Any], Hashable | None]


class SharedWire(Wire):
    """One transaction's share of a datagram socket. Answers go to the sender, never to an address in a message."""

    def __init__(self, sock: socket.SocketType, endpoint: Endpoint, on_close: Callable[[], object]) -> None:
        super().__init__(sock, endpoint)
        self.inbox: deque[tuple[bytes, Any]] = deque(maxlen=_MOST_QUEUED)
        self._peer: Any = None
        self._on_close = on_close

    def fileno(self) -> int:
        return -1  # the listener reads for it

    def send(self, data: bytes | memoryview) -> int:
        peer = self._peer
        with suppress(OSError):  # a datagram can always be lost
            self.sock.sendto(data, (_EVERYONE, peer[1]) if peer[:1] == (_NO_ADDRESS,) else peer)
        return len(data)

    def receive(self) -> bytes:
        if not self.inbox:
            raise BlockingIOError
        data, self._peer = self.inbox.popleft()
        return data

    def close(self, peer_has_closed: bool) -> None:
        self._on_close()

    def discard(self) -> None:
        self.inbox.clear()
        self._on_close()


class AcceptedWire(Wire):
    def discard(self) -> None:
        self.close(peer_has_closed=True)

    def close(self, peer_has_closed: bool) -> None:
        """Never with a reset while the client may still be reading, which would discard the answer."""
        if peer_has_closed:
            super().close(peer_has_closed)
            return
        with suppress(OSError):
            self.sock.recv(1 << 16)
        self.sock.close()


class Listener:
    def __init__(self, endpoint: Endpoint, interface: str | None, tls: TlsServer | None, sort: Sorter) -> None:
        self.sock = bound(endpoint, interface)
        self._endpoint, self._tls, self._sort = endpoint, tls, sort
        self._open: dict[Hashable, SharedWire] = {}
        self._left_over: deque[tuple[bytes, Any]] = deque()  # datagrams that came as their transaction ended

    @property
    def has_queued(self) -> bool:
        """Whether there are datagrams that the socket no longer shows."""
        return bool(self._left_over) or any(wire.inbox for wire in self._open.values())

    def arrivals(self) -> Iterator[tuple[AcceptedWire | SharedWire, Any]]:
        """New transactions, each with its client's address. A datagram of an open one goes to that one's wire."""
        for _ in range(_MOST_AT_ONCE):
            try:
                arrival = self._receive() if self._endpoint.datagrams else self._accept()
            except OSError:
                return
            if arrival:
                yield arrival

    def _accept(self) -> tuple[AcceptedWire | SharedWire, Any]:
        sock, peer = self.sock.accept()
        sock.setblocking(False)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return AcceptedWire(sock, self._endpoint, TlsFilter(self._tls) if self._tls else None), peer

    def _receive(self) -> tuple[AcceptedWire | SharedWire, Any] | None:
        data, peer = self._left_over.popleft() if self._left_over else self.sock.recvfrom(1 << 16)
        if not data or not peer or (key := self._sort(data, peer)) is None:
            return None
        is_new = key not in self._open
        if is_new:
            self._open[key] = SharedWire(
                self.sock, self._endpoint, lambda: self._left_over.extend(self._open.pop(key).inbox)
            )
        self._open[key].inbox.append((data, peer))
        return (self._open[key], peer) if is_new else None


def bound(endpoint: Endpoint, interface: str | None) -> socket.socket:
    sock = socket.socket(endpoint.family, socket.SOCK_DGRAM if endpoint.datagrams else socket.SOCK_STREAM)
    try:
        sock.setblocking(False)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, not endpoint.datagrams)
        if interface:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sock.bind(endpoint.host if endpoint.scheme == "unix" else (endpoint.address, endpoint.port or 0))
        if not endpoint.datagrams:
            sock.listen(_BACKLOG)
    except OSError as error:
        sock.close()
        is_denied = error.errno in (errno.EACCES, errno.EPERM)
        remedy = "run it as root, or add --isolate" if is_denied else "choose another address or port"
        raise JobError(f"cannot listen on {endpoint}: {error.strerror}; {remedy}") from None
    return sock
