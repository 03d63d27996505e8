"""What TCP, UDP and TLS have in common: a host and a port, and the guard that keeps traffic off the internet."""

import errno
import ipaddress
import random
import socket
import struct
from collections.abc import Hashable
from dataclasses import dataclass, replace
from ipaddress import IPv4Interface
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from fuzzproto.config.settings import PORT_PLACEHOLDER, Settings
from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model
from fuzzproto.transport.base import Hosts, PeerAddress, Transport
from fuzzproto.transport.socket_tables import has_ip_listener
from fuzzproto.transport.sockets import listening_socket

ANY_ADDRESS = "0.0.0.0"
RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_BELOW_EPHEMERAL = range(20000, 32768)  # so that none of our own connections can take it during a restart
_ADDRESS_AND_MASK = (0x8915, 0x891B)  # SIOCGIFADDR, SIOCGIFNETMASK


class SourceAddress(NamedTuple):
    """Where we send from. An empty host, or port 0, leaves the choice to the system."""

    host: str
    port: int


@dataclass(frozen=True)
class IpTransport(Transport):
    host: str  # as the user wrote it
    port_number: int | None = None  # None until a free one has been picked
    address: str = ""  # where traffic goes; the guard has seen it
    source: SourceAddress | None = None

    is_network = True

    @classmethod
    def parse(cls, rest: str) -> Self:
        rest = rest.removesuffix("/")
        is_picked_later = rest.endswith(":" + PORT_PLACEHOLDER)
        try:
            parts = urlsplit(rest.replace(PORT_PLACEHOLDER, "1") if is_picked_later else rest)
            host, port = parts.hostname, parts.port
        except ValueError:
            host, port = None, None
        if not host or not port or parts.scheme or parts.path or parts.query or parts.username:
            raise ValueError("a host and a port from 1 to 65535, and nothing else")
        return cls(host, None if is_picked_later else port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port or PORT_PLACEHOLDER}"

    def checked(self, settings: Settings, listening: bool = False) -> Self:
        if not self.is_encrypted:
            super().checked(settings, listening)
        elif settings.key and not settings.cert:
            raise JobError("--key needs the certificate too; add --cert")
        return replace(self.resolved(settings.allow_public, listening), source=_parse_source(settings.source))

    def resolved(self, allow_public: bool, listening: bool = False) -> Self:
        """Looks the name up once, so that a later answer cannot lead elsewhere."""
        try:
            found = socket.getaddrinfo(self.host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise JobError(
                f"cannot find the host '{self.host}' ({error}); check the name, or give its address"
            ) from None
        # IPv4 first: many servers listen there alone, while 'localhost' names both.
        family, _, _, _, peer = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        address, _ = socket.getnameinfo(peer, socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)  # with its IPv6 zone
        if ip_of(address).is_unspecified and not listening:
            address = "127.0.0.1" if family == socket.AF_INET else "::1"
        if _is_public(address) and not allow_public:
            raise JobError(f"{address} is a public address; if the target is yours to test, add --allow-public")
        return replace(self, address=address)

    @property
    def port(self) -> int | None:
        return self.port_number

    @property
    def is_exclusive(self) -> bool:
        return bool(self.source and self.source.port)

    @property
    def needs_port(self) -> bool:
        return self.port is None

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.address else socket.AF_INET

    @property
    def is_loopback(self) -> bool:
        return ip_of(self.address).is_loopback

    @property
    def is_local(self) -> bool:
        return self.is_loopback or ip_of(self.address).is_unspecified

    @property
    def peer(self) -> PeerAddress:
        return socket.getaddrinfo(self.address, self.port, flags=socket.AI_NUMERICHOST)[0][4]

    def hosts(self, client: str | None) -> Hosts | None:
        own = self.address if client else self.source and self.source.host
        peer = client or self.address
        return Hosts(own if own and not ip_of(own).is_unspecified else _source_for(peer), peer)

    def with_port(self, port: int) -> Self:
        return replace(self, port_number=port)

    def from_port(self, port: int) -> Self | None:
        """None if we could only be talking to ourselves."""
        if port != self.port or not self.is_local or self.is_group:
            return replace(self, source=SourceAddress("", port))
        host = "127.0.0.2" if self.address == "127.0.0.1" else None
        return replace(self, source=SourceAddress(host, port)) if host else None

    def without_encryption(self) -> "IpTransport":
        from fuzzproto.transport.tcp import Tcp
        from fuzzproto.transport.udp import Udp

        return (Udp if self.datagrams else Tcp)(self.host, self.port, self.address, self.source)

    def for_launch(self, last: Transport | None) -> Self:
        """Keeps the last port if it is free."""
        if not self.needs_port:
            return self
        for port in filter(None, (last.port if last else None, *random.sample(_BELOW_EPHEMERAL, 50))):
            if self.with_port(port)._is_port_free():
                return self.with_port(port)
        raise JobError(f"cannot find a free port on {self.address}; check that it is an address of this machine")

    def is_taken(self) -> bool:
        return self.is_local and has_ip_listener("self", self.address, self.port, self.datagrams)

    def is_ready(self, process: int) -> bool:
        if self.is_local or self.veth:
            return has_ip_listener(str(process), self.address, self.port, self.datagrams)
        if self.datagrams:
            return True
        with socket.socket(self.family) as sock:
            sock.settimeout(0.2)
            return not sock.connect_ex((self.address, self.port))

    def can_be_bound(self) -> bool:
        return not self.is_local or self._is_port_free()

    def listening_elsewhere(self) -> Transport | None:
        """The same port with the other transport or IP version."""
        from fuzzproto.transport.tcp import Tcp
        from fuzzproto.transport.udp import Udp

        others = (kind(host, self.port, host) for kind in (Tcp, Udp) for host in ("127.0.0.1", "::1"))
        return next((other for other in others if self.is_local and other.is_taken()), None)

    def own_network(self, settings: Settings) -> IPv4Interface:
        if settings.interface:
            return _network_of(settings.interface)
        if self.family == socket.AF_INET and self.address != ANY_ADDRESS:
            return IPv4Interface((self.address, 24))
        return super().own_network(settings)

    def client_identity(self, peer: PeerAddress, request: bytes, model: Model | None) -> Hashable:
        return str(peer[0])

    def listening_socket(self, interface: str | None) -> socket.socket:
        return listening_socket(self.family, (self.address, self.port or 0), self, interface)

    def _is_port_free(self) -> bool:
        try:
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                with socket.socket(self.family, kind) as sock:
                    sock.bind((self.address, self.port))
        except OSError:
            return False
        return True


def bind_source(sock: socket.SocketType, source: SourceAddress) -> None:
    """Closes the socket if that fails."""
    try:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(source.port))
        if source.port:  # the next case needs the same pair of ports at once
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        sock.bind(source)
    except OSError as error:
        sock.close()
        raise JobError(
            f"cannot send from {source.host or 'any address'} port {source.port}: {error.strerror}; "
            "--source must be an address of this machine, with a free port, in the same IP version as the target"
        ) from None


def _source_for(peer: str) -> str:
    """The address that the system would send from. Connecting a UDP socket sends nothing."""
    family, kind, _, _, address = socket.getaddrinfo(peer, 9, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST)[0]
    with socket.socket(family, kind) as sock:
        if sock.connect_ex(address):
            return "127.0.0.1" if family == socket.AF_INET else "::1"
        return socket.getnameinfo(sock.getsockname(), socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)[0]


def _parse_source(text: str | None) -> SourceAddress | None:
    """ADDRESS, ADDRESS:PORT, [IPv6]:PORT or :PORT."""
    if text is None:
        return None
    host, port = text, "0"
    if text.count(":") == 1 or "]:" in text:
        host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise JobError(f"--source '{text}' has no valid port; write ADDRESS, ADDRESS:PORT or [IPv6]:PORT")
    return SourceAddress(host.strip("[]"), int(port))


def _network_of(interface: str) -> IPv4Interface:
    import fcntl

    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
            replies = [fcntl.ioctl(sock, request, interface.encode().ljust(40, b"\0")) for request in _ADDRESS_AND_MASK]
    except OSError as error:
        problem = "there is no such interface" if error.errno == errno.ENODEV else "it has no IPv4 address; give it one"
        raise JobError(f"cannot serve on {interface}: {problem}") from None
    return IPv4Interface("/".join(socket.inet_ntoa(reply[20:24]) for reply in replies))


def ip_of(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    parsed = ipaddress.ip_address(address)
    return (parsed.ipv4_mapped or parsed) if isinstance(parsed, ipaddress.IPv6Address) else parsed


def _is_public(address: str) -> bool:
    parsed = ip_of(address)
    relayed = parsed.sixtofour if isinstance(parsed, ipaddress.IPv6Address) else None
    return parsed.is_global or parsed.is_multicast or bool(relayed and relayed.is_global)
