"""Sees in /proc whether anything listens on an address. A trial connection would use up a server that serves one."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

_LISTEN = "0A"
_ACCEPTS_CONNECTIONS = 1 << 16


def has_ip_listener(process: str, address: str, port: int | None, datagrams: bool) -> bool:
    """In the network namespace of that process."""
    is_ipv6 = ":" in address
    wanted = socket.inet_pton(socket.AF_INET6 if is_ipv6 else socket.AF_INET, address)
    protocol = "udp" if datagrams else "tcp"
    for table in (protocol + "6",) if is_ipv6 else (protocol, protocol + "6"):
        for _, local, _, state, *_ in _rows(table, process):
            if not datagrams and state != _LISTEN:
                break  # listeners come first, and the rest can be long
            host, bound_port = local.split(":")
            is_wildcard = not int(host, 16) or not any(wanted)
            if int(bound_port, 16) == port and (is_wildcard or _packed(host).endswith(wanted)):
                return True
    return False


def bound_ports() -> set[int]:
    """The ports of this machine on which something waits for TCP connections, or for datagrams from anyone."""
    listening = (
        row for table in ("tcp", "tcp6") for row in takewhile(lambda row: row[3] == _LISTEN, _rows(table, "self"))
    )
    unconnected = (row for table in ("udp", "udp6") for row in _rows(table, "self") if row[2].endswith(":0000"))
    return {int(local.rpartition(":")[2], 16) for _, local, *_ in (*listening, *unconnected)}


def has_unix_listener(process: str, path: Path, datagrams: bool) -> bool:
    return path.is_socket() and any(
        (datagrams or int(flags, 16) & _ACCEPTS_CONNECTIONS) and _is_same_socket(bound[0], path)
        for _, _, _, flags, _, _, _, *bound in _rows("unix", process)
        if bound
    )


def _is_same_socket(bound: str, wanted: Path) -> bool:
    """The table has the path as the server gave it, which may be relative to another folder."""
    return Path(bound).resolve() == wanted.resolve() if bound.startswith("/") else Path(bound).name == wanted.name


def _packed(host: str) -> bytes:
    return b"".join(socket.ntohl(int(host[at : at + 8], 16)).to_bytes(4) for at in range(0, len(host), 8))


def _rows(table: str, process: str) -> Iterator[list[str]]:
    with suppress(FileNotFoundError), Path("/proc", process, "net", table).open(errors="surrogateescape") as lines:
        next(lines)
        rows = (line.rstrip("\n").split(maxsplit=7) for line in lines)
        yield from (row for row in rows if len(row) >= 7)  # a path may hold a line break
