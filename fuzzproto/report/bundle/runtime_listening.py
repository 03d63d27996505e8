"""Sees a server listen without connecting to it, which could change what it does. Standalone scripts embed this too."""

import time
from contextlib import suppress
from pathlib import Path

from fuzzproto.report.bundle.runtime_command import WatchedCommand
from fuzzproto.report.bundle.runtime_verdict import CannotTry

START_SECONDS, BLIND_START_SECONDS = 30, 2


def listening_sockets(place: int | str, datagrams: bool) -> set[str]:
    """The inodes of the sockets that listen on this port or path."""
    protocol = "udp" if datagrams else "tcp"
    rows = []
    for table in ["unix"] if isinstance(place, str) else [protocol, protocol + "6"]:
        with suppress(OSError):
            rows += [line.split() for line in Path("/proc/net", table).read_text(errors="replace").splitlines()[1:]]
    if isinstance(place, str):
        bound = [row for row in rows if Path(" ".join(row[7:])).name == Path(place).name]
        return {row[6] for row in bound if datagrams or row[3] == "00010000"}
    return {row[9] for row in rows if row[1].endswith(f":{place:04X}") and (datagrams or row[3] == "0A")}


def await_listening(target: WatchedCommand, place: int | str, datagrams: bool, others: set[str]) -> bool:
    """Returns whether a watched process is the one that listens. It is not if COMMAND only starts a container, say."""
    deadline = time.monotonic() + (START_SECONDS if Path("/proc/net").exists() else BLIND_START_SECONDS)
    while not (sockets := listening_sockets(place, datagrams) - others) and time.monotonic() < deadline:
        if target.code is not None:
            raise CannotTry(f"{target.output()}The command ended before it listened on {place}.")
        time.sleep(0.005)
    for _ in range(3):  # a daemon's socket passes from one process to the next, so one look can miss it
        if holds(target, sockets):
            return True
        time.sleep(0.05)
    return False


def holds(target: WatchedCommand, sockets: set[str]) -> bool:
    links = {f"socket:[{inode}]" for inode in sockets}
    for task in target.tasks.copy():
        with suppress(OSError):
            if any(str(path.readlink()) in links for path in Path(f"/proc/{task}/fd").iterdir()):
                return True
    return False
