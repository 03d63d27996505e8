"""What the transports that use a socket have in common."""

import errno
import os
import socket
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import partial

from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model
from fuzzproto.transport.base import Listener, PeerAddress, Stream, Transport

IS_LINUX = sys.platform == "linux"
READ_SIZE = 1 << 16
_NONBLOCK: int = socket.SOCK_NONBLOCK if IS_LINUX else 0
_OUR_OWN_TROUBLE = (errno.EADDRNOTAVAIL, errno.EACCES, errno.EPERM, errno.EPROTOTYPE)
_BACKLOG = 512
_LONGEST_CONNECT = 5.0  # seconds
_MOST_AT_ONCE = 64
_MOST_QUEUED = 256

# Says which transaction a datagram belongs to, from its bytes and its sender; None if it is not to be answered.
TransactionKey = Callable[[bytes, PeerAddress], Hashable | None]


class SocketStream(Stream):
    def __init__(self, sock: socket.SocketType, datagrams: bool = False) -> None:
        self.sock, self.datagrams = sock, datagrams

    def fileno(self) -> int:
        return self.sock.fileno()

    def send(self, data: bytes | memoryview) -> int:
        return self.sock.send(data)

    def receive(self) -> bytes:
        return self.sock.recv(READ_SIZE)

    def is_connected(self) -> bool:
        with suppress(OSError):
            self.sock.getpeername()
            return True
        return False

    def end_sending(self) -> None:
        with suppress(OSError):
            self.sock.shutdown(socket.SHUT_WR)

    def close(self, peer_has_closed: bool) -> None:
        self.sock.close()

    def close_gently(self) -> None:
        """Closing with unread input would reset the connection, and the peer could lose our last answer."""
        with suppress(OSError):
            self.sock.recv(READ_SIZE)
        self.sock.close()


class AcceptedStream(SocketStream):
    def close(self, peer_has_closed: bool) -> None:
        self.close_gently()


def new_socket(family: int, kind: int, transport: Transport) -> socket.SocketType:
    try:
        sock = socket.SocketType(family, kind | _NONBLOCK)  # the bare type, which is cheaper to make
    except OSError as error:
        raise JobError(f"cannot open a socket for {transport}: {error.strerror}") from None
    if not _NONBLOCK:
        sock.setblocking(False)
    return sock


def start_connecting(
    sock: socket.SocketType, peer: PeerAddress, transport: Transport, has_fixed_port: bool = False
) -> None:
    """Closes the socket if that fails."""
    error = sock.connect_ex(peer) if IS_LINUX else _connect_and_wait(sock, peer)
    if error in (0, errno.EINPROGRESS):
        return
    sock.close()
    if error == errno.EADDRNOTAVAIL and has_fixed_port:
        raise BlockingIOError  # a fixed source port has room for one connection at a time
    if error in _OUR_OWN_TROUBLE:
        raise JobError(f"cannot connect to {transport}: {os.strerror(error)}; check the URL, or lower --rate")
    raise OSError(error, os.strerror(error))


def _connect_and_wait(sock: socket.SocketType, peer: PeerAddress) -> int:
    """Elsewhere, a socket that is still connecting cannot be told from one that has failed by reading from it."""
    sock.settimeout(_LONGEST_CONNECT)
    error = sock.connect_ex(peer)
    sock.setblocking(False)
    return errno.ETIMEDOUT if error in (errno.EWOULDBLOCK, errno.EINPROGRESS) else error


def listening_socket(
    family: int, address: PeerAddress, transport: Transport, interface: str | None = None
) -> socket.socket:
    datagrams = transport.datagrams
    sock = socket.socket(family, socket.SOCK_DGRAM if datagrams else socket.SOCK_STREAM)
    try:
        sock.setblocking(False)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, not datagrams)
        if interface:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sock.bind(address)
        if not datagrams:
            sock.listen(_BACKLOG)
    except OSError as error:
        sock.close()
        is_denied = error.errno in (errno.EACCES, errno.EPERM)
        remedy = "run it as root, or add --isolate" if is_denied else "choose another address or port"
        raise JobError(f"cannot listen on {transport}: {error.strerror}; {remedy}") from None
    return sock


class SocketListener(Listener):
    def __init__(self, sock: socket.socket) -> None:
        self._sock = sock
        self._path = sock.getsockname() if sock.family == getattr(socket, "AF_UNIX", None) else None

    def fileno(self) -> int:
        return self._sock.fileno()

    def arrivals(self) -> Iterator[tuple[Stream, PeerAddress]]:
        for _ in range(_MOST_AT_ONCE):
            try:
                arrival = self._next_arrival()
            except OSError:
                return
            if arrival:
                yield arrival

    def close(self) -> None:
        self._sock.close()
        if self._path:
            with suppress(FileNotFoundError):
                os.unlink(self._path)  # noqa: PTH108

    def _next_arrival(self) -> tuple[Stream, PeerAddress] | None:
        raise NotImplementedError


class StreamListener(SocketListener):
    def __init__(self, sock: socket.socket, make_stream: Callable[[socket.socket], Stream]) -> None:
        super().__init__(sock)
        self._make_stream = make_stream

    def _next_arrival(self) -> tuple[Stream, PeerAddress]:
        sock, peer = self._sock.accept()
        sock.setblocking(False)
        return self._make_stream(sock), peer


class DatagramListener(SocketListener):
    """Sorts the datagrams of one socket into a stream for each transaction."""

    def __init__(self, sock: socket.socket, key: TransactionKey) -> None:
        super().__init__(sock)
        self._key = key
        self._open: dict[Hashable, _TransactionStream] = {}
        self._left_over: deque[tuple[bytes, PeerAddress]] = deque()  # datagrams that came as their transaction ended

    @property
    def has_queued(self) -> bool:
        return bool(self._left_over) or any(stream.inbox for stream in self._open.values())

    def answer(self, data: bytes | memoryview, peer: PeerAddress) -> None:
        """Answers go to the sender, and never to an address in a message."""
        with suppress(OSError):  # a datagram can always be lost
            self._sock.sendto(data, peer)

    def _next_arrival(self) -> tuple[Stream, PeerAddress] | None:
        data, peer = self._left_over.popleft() if self._left_over else self._sock.recvfrom(READ_SIZE)
        if not data or not peer or (key := self._key(data, peer)) is None:
            return None
        is_new = key not in self._open
        if is_new:
            self._open[key] = _TransactionStream(self, partial(self._forget, key))
        self._open[key].inbox.append((data, peer))
        return (self._open[key], peer) if is_new else None

    def _forget(self, key: Hashable) -> None:
        self._left_over.extend(self._open.pop(key).inbox)


class _TransactionStream(Stream):
    datagrams = True

    def __init__(self, listener: DatagramListener, on_close: Callable[[], None]) -> None:
        self.inbox: deque[tuple[bytes, PeerAddress]] = deque(maxlen=_MOST_QUEUED)
        self._listener, self._on_close = listener, on_close
        self._peer: PeerAddress = None

    def fileno(self) -> int:
        return -1

    def send(self, data: bytes | memoryview) -> int:
        self._listener.answer(data, self._peer)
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


def transaction_key(model: Model | None, datagram: bytes, sender: PeerAddress) -> Hashable:
    """The id in the message, if the model knows of one, or else the sender."""
    if model and (key := model.key(datagram)):
        return key, model.hardware_address(datagram)
    return (sender,)
