"""Non-blocking sockets to the target."""

import errno
import os
import socket
import struct
import sys
from dataclasses import dataclass, field
from typing import Any

from fuzzproto.errors import JobError
from fuzzproto.replay.endpoint import Endpoint
from fuzzproto.replay.tls import TlsClient, TlsFilter, TlsSettings

_LINUX = sys.platform == "linux"
_IP_RECVERR, _IPV6_RECVERR = 11, 25
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_READ_SIZE = 1 << 16
_NONBLOCK: int = socket.SOCK_NONBLOCK if _LINUX else 0


@dataclass(frozen=True, slots=True)
class DialSettings:
    source: tuple[str, int] | None = None
    tls: TlsSettings = field(default_factory=TlsSettings)


class Wire:
    """A connected socket."""

    def __init__(self, sock: socket.SocketType, endpoint: Endpoint, tls: TlsFilter | None = None) -> None:
        self.sock, self.tls, self.datagrams = sock, tls, endpoint.datagrams
        self._is_tcp = not endpoint.datagrams and endpoint.scheme != "unix"

    def fileno(self) -> int:
        return self.sock.fileno()

    def send(self, data: bytes | memoryview) -> int:
        return self.sock.send(data)

    def receive(self) -> bytes:
        return self.sock.recv(_READ_SIZE)

    def acknowledge(self) -> None:
        """A peer that uses Nagle's algorithm holds the rest of its reply until we do."""
        if _LINUX and self._is_tcp:
            self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def close(self, peer_has_closed: bool) -> None:
        """Leaves neither side in TIME_WAIT, which would use up our ports, or keep the target from binding again."""
        if self._is_tcp:
            try:
                if peer_has_closed:
                    self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                elif _LINUX:  # a reset only once the peer has acknowledged everything, the FIN too
                    self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, -1)
            except OSError:  # not `suppress`, which costs as much as the call
                pass
        self.sock.close()


class RoamingWire(Wire):
    """For a server that answers from another port, as in TFTP. It follows the port, and never the host."""

    def __init__(self, sock: socket.SocketType, endpoint: Endpoint, peer: Any) -> None:
        super().__init__(sock, endpoint)
        self._peer = peer
        if _LINUX:  # an unconnected socket hears of a closed port only on request
            ipv6 = sock.family == socket.AF_INET6
            sock.setsockopt(*((socket.IPPROTO_IPV6, _IPV6_RECVERR) if ipv6 else (socket.IPPROTO_IP, _IP_RECVERR)), 1)

    def send(self, data: bytes | memoryview) -> int:
        return self.sock.sendto(data, self._peer)

    def receive(self) -> bytes:
        data, sender = self.sock.recvfrom(_READ_SIZE)
        if sender[0] != self._peer[0]:
            raise BlockingIOError
        self._peer = sender
        return data


class Dialer:
    def __init__(self, endpoint: Endpoint, settings: DialSettings, roaming: bool = False) -> None:
        self._settings, self._roaming = settings, roaming and endpoint.scheme == "udp"
        self._tls = TlsClient(settings.tls, endpoint.host) if endpoint.scheme == "tls" else None
        self.aim(endpoint)

    @property
    def is_secure(self) -> bool:
        return self._tls is not None

    def aim(self, endpoint: Endpoint) -> None:
        self.endpoint, self._family = endpoint, endpoint.family
        self._kind = int(self._family), (socket.SOCK_DGRAM if endpoint.datagrams else socket.SOCK_STREAM) | _NONBLOCK
        self._peer: Any = endpoint.host
        if endpoint.port:
            self._peer = socket.getaddrinfo(endpoint.address, endpoint.port, flags=socket.AI_NUMERICHOST)[0][4]

    def dial(self) -> Wire:
        """Raises OSError when the target refuses at once, and JobError when the trouble is on our side."""
        try:
            sock = socket.SocketType(*self._kind)  # the bare type, which is cheaper to make
        except OSError as error:
            raise JobError(f"cannot open a socket for {self.endpoint}: {error.strerror}") from None
        try:
            return self._connect(sock)
        except BaseException:
            sock.close()
            raise

    def _connect(self, sock: socket.SocketType) -> Wire:
        endpoint = self.endpoint
        if not _NONBLOCK:
            sock.setblocking(False)
        if self._family == socket.AF_UNIX:
            if endpoint.datagrams:
                sock.bind("")  # an address of our own, for the replies
        else:
            if not endpoint.datagrams:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._settings.source:
                _bind(sock, self._settings.source)
        if self._roaming:
            return RoamingWire(sock, endpoint, self._peer)
        error = sock.connect_ex(self._peer)
        if error in (0, errno.EINPROGRESS):
            return Wire(sock, endpoint, TlsFilter(self._tls) if self._tls else None)
        if error in (errno.EADDRNOTAVAIL, errno.EACCES, errno.EPERM, errno.EPROTOTYPE):
            if self._settings.source and self._settings.source[1] and error == errno.EADDRNOTAVAIL:
                raise BlockingIOError  # a fixed source port has room for one connection at a time
            raise JobError(f"cannot connect to {endpoint}: {os.strerror(error)}; check the URL, or lower --rate")
        raise OSError(error, os.strerror(error))


def _bind(sock: socket.SocketType, source: tuple[str, int]) -> None:
    try:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(source[1]))
        if source[1]:  # the next case needs the same pair of ports at once
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        sock.bind(source)
    except OSError as error:
        raise JobError(
            f"cannot send from {source[0] or 'any address'} port {source[1]}: {error.strerror}; "
            "--source must be an address of this machine, with a free port, in the same IP version as the target"
        ) from None
