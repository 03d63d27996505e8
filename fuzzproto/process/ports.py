"""Finds a free port, and sees whether anything listens on one without connecting to it."""

import errno
import fcntl
import random
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from ipaddress import IPv4Interface
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.replay.endpoint import Endpoint

_BELOW_EPHEMERAL = range(20000, 32768)  # so that none of our own connections can take it during a restart
_ADDRESS_AND_MASK = (0x8915, 0x891B)  # SIOCGIFADDR, SIOCGIFNETMASK
_LISTEN = "0A"
_ACCEPTS_CONNECTIONS = 1 << 16


def free_port(endpoint: Endpoint, preferred: int | None) -> int:
    for port in filter(None, (preferred, *random.sample(_BELOW_EPHEMERAL, 50))):
        if is_free(replace(endpoint, port=port)):
            return port
    raise JobError(f"cannot find a free port on {endpoint.address}; check that it is an address of this machine")


def is_free(endpoint: Endpoint) -> bool:
    try:
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            with socket.socket(endpoint.family, kind) as sock:
                sock.bind((endpoint.address, endpoint.port))
    except OSError:
        return False
    return True


def own_network(endpoint: Endpoint, interface: str | None) -> IPv4Interface:
    """Our address as clients see it, with its netmask."""
    if interface is None:
        is_named = endpoint.family == socket.AF_INET and endpoint.address != "0.0.0.0"
        return IPv4Interface((endpoint.address if is_named else "127.0.0.1", 24))
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
            replies = [fcntl.ioctl(sock, request, interface.encode().ljust(40, b"\0")) for request in _ADDRESS_AND_MASK]
    except OSError as error:
        problem = "there is no such interface" if error.errno == errno.ENODEV else "it has no IPv4 address; give it one"
        raise JobError(f"cannot serve on {interface}: {problem}") from None
    return IPv4Interface("/".join(socket.inet_ntoa(reply[20:24]) for reply in replies))


def listening_elsewhere(endpoint: Endpoint) -> Endpoint | None:
    """The same port with the other transport or IP version, which is the usual mistake."""
    others = (
        Endpoint(scheme, host, endpoint.port, host, scheme == "udp")
        for scheme in ("tcp", "udp")
        for host in ("127.0.0.1", "::1")
        if endpoint.port and endpoint.is_local
    )
    return next(filter(is_listening, others), None)


def is_listening(endpoint: Endpoint, process: str = "self") -> bool:
    """Reads the tables of that process's network. A trial connection would use up a server that serves only one."""
    if endpoint.scheme == "unix":
        wanted = Path(endpoint.host)
        return wanted.is_socket() and any(
            (endpoint.datagrams or int(row[3], 16) & _ACCEPTS_CONNECTIONS) and _same_socket(row[7], wanted)
            for row in _rows("unix", process)
            if len(row) > 7
        )
    own = socket.inet_pton(endpoint.family, endpoint.address)
    table = "udp" if endpoint.datagrams else "tcp"
    for name in (table, table + "6") if endpoint.family == socket.AF_INET else (table + "6",):
        for row in _rows(name, process):
            if not endpoint.datagrams and row[3] != _LISTEN:
                break  # listeners come first, and the rest can be long
            host, port = row[1].split(":")
            if int(port, 16) == endpoint.port and (not (int(host, 16) and any(own)) or _address(host).endswith(own)):
                return True
    return False


def _same_socket(bound: str, wanted: Path) -> bool:
    """The table has the path as the server gave it, which may be relative to another folder."""
    return Path(bound).resolve() == wanted.resolve() if bound.startswith("/") else Path(bound).name == wanted.name


def _address(host: str) -> bytes:
    return b"".join(socket.ntohl(int(host[at : at + 8], 16)).to_bytes(4) for at in range(0, len(host), 8))


def _rows(table: str, process: str) -> Iterator[list[str]]:
    with suppress(FileNotFoundError), Path("/proc", process, "net", table).open(errors="surrogateescape") as lines:
        next(lines)
        yield from (line.rstrip("\n").split(maxsplit=7) for line in lines)
