"""Finds the processes that hold a server's listening socket, so that their end counts behind any wrapper."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from fuzzproto.transport.base import Transport
from fuzzproto.transport.frame_links import raw_sockets

_LISTEN = "0A"


class PortOwners:
    def __init__(self, transport: Transport, processes: list[int]) -> None:
        """The eldest process comes first."""
        self._sockets = {f"socket:[{inode}]" for process in processes[:1] for inode in _inodes(process, transport)}
        self._owners = self._holders(processes)
        self._eldest = self._owners[0] if self._owners else None

    def is_death(self, process: int, code: int, others: Iterable[int]) -> bool:
        """Whether the end of this process is the server's. Workers may come and go while another keeps the port."""
        if process not in self._owners:
            return False
        self._owners = self._holders(others)
        return not self._owners or (process == self._eldest and code != 0)

    def _holders(self, processes: Iterable[int]) -> list[int]:
        return [process for process in processes if not self._sockets.isdisjoint(_open_files(process))]


def _inodes(process: int, transport: Transport) -> Iterator[str]:
    if transport.port is None and transport.veth:
        yield from raw_sockets(process)
        return
    if transport.port is None:
        name = Path(str(transport)).name
        yield from (row[6] for row in _table(process, "unix") if len(row) > 7 and Path(row[7]).name == name)
        return
    for table in ("udp", "udp6") if transport.datagrams else ("tcp", "tcp6"):
        # Listeners come first, and the rest can be long.
        rows = takewhile(lambda row: transport.datagrams or row[3] == _LISTEN, _table(process, table))
        yield from (row[9] for row in rows if row[1].endswith(f":{transport.port:04X}"))


def _table(process: int, name: str) -> Iterator[list[str]]:
    with suppress(OSError), Path(f"/proc/{process}/net/{name}").open(errors="replace") as lines:
        next(lines, None)
        yield from map(str.split, lines)


def _open_files(process: int) -> Iterator[str]:
    with suppress(OSError):
        for descriptor in Path(f"/proc/{process}/fd").iterdir():
            with suppress(OSError):
                yield str(descriptor.readlink())
