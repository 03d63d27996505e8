"""A pool of addresses that never runs out: when it is empty, the least recently seen client loses its lease."""

from ipaddress import IPv4Address, IPv4Interface
from itertools import islice

_LARGEST_POOL = 4096


class Leases:
    def __init__(self) -> None:
        self._free: list[IPv4Address] = []
        self._held: dict[bytes, IPv4Address] = {}  # the least recent first
        self._bound: set[bytes] = set()

    def of(self, client: bytes, own: IPv4Interface) -> IPv4Address:
        if not self._free and not self._held:
            hosts = islice(own.network.hosts(), _LARGEST_POOL)
            self._free = [host for host in hosts if host != own.ip] or [own.ip + 1]
        if client not in self._held and not self._free:
            self._take_back(next(iter(self._held)))
        self._held[client] = self._held.pop(client) if client in self._held else self._free.pop()
        return self._held[client]

    def may_hold(self, client: bytes) -> bool:
        """Whether it has been sent an ACK, in which its address may have been mutated."""
        return client in self._bound

    def note(self, client: bytes, kind: str) -> None:
        if kind in ("RELEASE", "DECLINE"):
            self._take_back(client)
        elif kind in ("REQUEST", "REBOOT"):
            self._bound.add(client)

    def _take_back(self, client: bytes) -> None:
        self._free.insert(0, self._held.pop(client))
        self._bound.discard(client)
