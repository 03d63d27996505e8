"""udp://GROUP:PORT, for a multicast group or 255.255.255.255. Without --allow-public it stays on loopback."""

import socket
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model
from fuzzproto.transport.base import Connector, Listener, PeerAddress, Stream, Transport
from fuzzproto.transport.group_sockets import EVERYONE, LOOPBACK, aim_at_group, is_group, join_group, loopback_name
from fuzzproto.transport.ip import ANY_ADDRESS, SourceAddress, bind_source, ip_of
from fuzzproto.transport.sockets import (
    READ_SIZE,
    DatagramListener,
    SocketStream,
    listening_socket,
    new_socket,
    transaction_key,
)
from fuzzproto.transport.udp import Udp


class _GroupStream(SocketStream):
    """Anyone may answer, but all that we send goes to the group."""

    def __init__(self, sock: socket.SocketType, group: PeerAddress, hears_itself: bool) -> None:
        super().__init__(sock, datagrams=True)
        self._group, self._hears_itself = group, hears_itself
        self._echoes: list[bytes] = []

    def is_connected(self) -> bool:
        return True

    def send(self, data: bytes | memoryview) -> int:
        sent = self.sock.sendto(data, self._group)
        if self._hears_itself:
            self._echoes.append(bytes(data))
        return sent

    def receive(self) -> bytes:
        while (data := self.sock.recv(READ_SIZE)) in self._echoes:
            self._echoes.remove(data)
        return data


@dataclass(frozen=True)
class Multicast(Udp):
    interface: str = ""  # empty leaves the choice to the source address, or to the system's routes

    is_group = True

    def resolved(self, allow_public: bool, listening: bool = False) -> Self:
        """`checked` is the guard here."""
        group, _, zone = self.host.partition("%")
        return replace(self, address=str(ip_of(group)), interface=zone)

    def checked(self, settings: Settings, listening: bool = False) -> Self:
        checked, loopback = super().checked(settings, listening), loopback_name()
        interface = settings.interface or checked.interface
        if interface and interface not in (name for _, name in socket.if_nameindex()):
            raise JobError(f"cannot use {self} on {interface}: there is no such interface")
        is_named = interface not in ("", loopback) or not _is_loopback_or_empty(checked.source)
        if is_named and not settings.allow_public:
            raise JobError(
                f"{self} reaches every device on a link, and so stays on loopback; "
                "if all those devices are yours to test, add --allow-public"
            )
        is_chosen = bool(interface or (checked.source and checked.source.host))
        leaves = is_named or (settings.allow_public and not (is_chosen or settings.isolate or listening))
        return replace(checked, interface=interface if leaves else loopback)

    @property
    def is_loopback(self) -> bool:
        return self.interface == loopback_name()

    def hosts(self, client: str | None) -> None:
        """A group has no host on which a port could be followed."""

    def connector(self, settings: Settings) -> Connector:
        port = self.source.port if self.source else 0
        host = self.source.host if self.source else ""
        host = host or (LOOPBACK if self.is_loopback and self.family == socket.AF_INET else "")
        # A client on the group's own port is answered through the group, as in mDNS.
        is_member = port == self.port and self.address != EVERYONE
        peer, route = (self.address, self.port), (self.address, host, self.interface)

        def connect(member: socket.SocketType) -> Stream:
            """It holds `member` only to keep that open."""
            sock = new_socket(self.family, socket.SOCK_DGRAM, self)
            bind_source(sock, SourceAddress("" if is_member else host, port))
            aim_at_group(sock, *route)
            if is_member:
                join_group(sock, *route)
            return _GroupStream(sock, peer, is_member)

        return partial(connect, self._member(host))

    def listener(self, settings: Settings, model: Model | None) -> Listener:
        address = self.address if self.family == socket.AF_INET else "::"
        sock = listening_socket(self.family, (address, self.port or 0), self, self.interface)
        try:
            join_group(sock, self.address, "", self.interface)
        except OSError as error:
            sock.close()
            raise JobError(f"cannot join {self}: {error.strerror}; check --interface, or add --isolate") from None
        return DatagramListener(sock, partial(transaction_key, model))

    def _member(self, host: str) -> socket.SocketType:
        """Checks the route. While it is open, a server here that has joined on another interface hears us too."""
        sock = new_socket(self.family, socket.SOCK_DGRAM, self)
        bind_source(sock, SourceAddress(host, 0))
        try:
            aim_at_group(sock, self.address, host, self.interface)
            if self.is_loopback:
                join_group(sock, self.address, host, self.interface)
            sock.connect((self.address, self.port or 0))  # which sends nothing
        except OSError as error:
            sock.close()
            remedy = "add --isolate" if self.is_loopback else "choose the link with --source, or as in [ff02::1%eth0]"
            raise JobError(f"cannot send to {self}: {error.strerror}; {remedy}") from None
        return sock

    def _is_port_free(self) -> bool:
        wildcard = ANY_ADDRESS if self.family == socket.AF_INET else "::"
        return Udp(wildcard, self.port, wildcard)._is_port_free()


def for_group(transport: Transport) -> Transport:
    """Takes a transport that has just been parsed. It stays as it is, unless it is UDP to a group."""
    if type(transport) is not Udp:
        return transport
    try:
        address = str(ip_of(transport.host))
    except ValueError:
        return transport
    return Multicast(transport.host, transport.port) if is_group(address) else transport


def _is_loopback_or_empty(source: SourceAddress | None) -> bool:
    try:
        return not source or not source.host or ip_of(source.host).is_loopback
    except ValueError:
        return False
