"""Where the target listens, and the guard that keeps traffic off the public internet."""

import ipaddress
import socket
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from fuzzproto.errors import JobError

PORT_PLACEHOLDER, INTERFACE_PLACEHOLDER = "{port}", "{interface}"
_SCHEMES = ("tcp", "udp", "tls", "unix")
_EXAMPLES = "tcp://127.0.0.1:8080, udp://[::1]:53, tls://device.lan:443 or unix:///run/app.sock"


@dataclass(frozen=True, slots=True)
class Endpoint:
    """`host` is as the user wrote it, or a socket's path. Traffic goes to `address`, which the guard has seen."""

    scheme: str
    host: str
    port: int | None = None  # None until a free one has been picked
    address: str = ""
    datagrams: bool = False

    def __str__(self) -> str:
        if self.scheme == "unix":
            return f"unix://{self.host}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port or PORT_PLACEHOLDER}"

    @property
    def family(self) -> socket.AddressFamily:
        if self.scheme == "unix":
            return socket.AF_UNIX
        return socket.AF_INET6 if ":" in self.address else socket.AF_INET

    @property
    def is_loopback(self) -> bool:
        return self.scheme == "unix" or _ip(self.address).is_loopback

    @property
    def is_local(self) -> bool:
        return self.is_loopback or _ip(self.address).is_unspecified


def parse_url(url: str) -> Endpoint:
    scheme, separator, rest = url.strip().partition("://")
    scheme = scheme.lower()
    if not separator or scheme not in _SCHEMES or not rest:
        raise JobError(f"'{url}' is not a target URL; write one such as {_EXAMPLES}")
    if scheme == "unix":
        return Endpoint(scheme, rest)
    rest = rest.removesuffix("/")
    chosen_later = rest.endswith(":" + PORT_PLACEHOLDER)
    try:
        parts = urlsplit("//" + rest.replace(PORT_PLACEHOLDER, "1") if chosen_later else "//" + rest)
        host, port = parts.hostname, parts.port
    except ValueError:
        host, port = None, None
    if not host or not port or parts.path or parts.query or parts.username:
        raise JobError(f"'{url}' needs a host and a port from 1 to 65535, and nothing else; for example {_EXAMPLES}")
    return Endpoint(scheme, host, None if chosen_later else port, datagrams=scheme == "udp")


def resolve(endpoint: Endpoint, allow_public: bool, listening: bool = False) -> Endpoint:
    """Looks the name up once, so that a later answer cannot lead elsewhere."""
    if endpoint.scheme == "unix":
        return endpoint
    try:
        found = socket.getaddrinfo(endpoint.host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise JobError(
            f"cannot find the host '{endpoint.host}' ({error}); check the name, or give its address"
        ) from None
    # IPv4 first: many servers listen there alone, while 'localhost' names both.
    family, _, _, _, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    address = socket.getnameinfo(place, socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)[0]  # with its IPv6 zone
    if _ip(address).is_unspecified and not listening:
        address = "127.0.0.1" if family == socket.AF_INET else "::1"
    if _is_public(address) and not allow_public:
        raise JobError(f"{address} is a public address; if the target is yours to test, add --allow-public")
    return replace(endpoint, address=address)


def _ip(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    parsed = ipaddress.ip_address(address)
    return (parsed.ipv4_mapped or parsed) if isinstance(parsed, ipaddress.IPv6Address) else parsed


def _is_public(address: str) -> bool:
    parsed = _ip(address)
    relayed = parsed.sixtofour if isinstance(parsed, ipaddress.IPv6Address) else None
    return parsed.is_global or bool(relayed and relayed.is_global)
