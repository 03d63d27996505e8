"""A veth pair between the target's network namespace and a new one for this process."""

import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.process.isolation import enter_network, isolate
from fuzzproto.transport.base import OUR_VETH_END, THEIR_VETH_END, VethPair

_CARRIER_SECONDS = 3


def connect_by_veth(supervisor: int, addresses: VethPair) -> None:
    """Moves this process into a new namespace. The supervisor, and so the target, stays where we were."""
    isolate()
    _ip("link", "add", OUR_VETH_END, "type", "veth", "peer", "name", THEIR_VETH_END, "netns", str(supervisor))
    _bring_up(OUR_VETH_END, addresses.ours, addresses.our_setup)
    with Path("/proc/self/ns/net").open("rb") as ours, Path(f"/proc/{supervisor}/ns/net").open("rb") as theirs:
        enter_network(theirs.fileno())
        try:
            _bring_up(THEIR_VETH_END, addresses.theirs, addresses.their_setup)
            _wait_for_carrier(THEIR_VETH_END)
        finally:
            enter_network(ours.fileno())
    _wait_for_carrier(OUR_VETH_END)


def _bring_up(interface: str, address: str | None, setup: Sequence[str]) -> None:
    for arguments in setup:
        _ip(*arguments.split())
    if address:
        _ip("address", "add", f"{address}/24", "broadcast", "+", "dev", interface)
    _ip("link", "set", interface, "up")


def _wait_for_carrier(interface: str) -> None:
    deadline = time.monotonic() + _CARRIER_SECONDS
    while "state UP" not in _ip("link", "show", interface) and time.monotonic() < deadline:
        time.sleep(0.01)


def _ip(*words: str) -> str:
    program = shutil.which("ip", path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin:/usr/bin:/bin")
    if program is None:
        raise JobError("--isolate needs the 'ip' command to build this link; install iproute2")
    done = subprocess.run([program, *words], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise JobError(f"--isolate cannot build a veth pair here ({done.stderr.strip()}); load the veth module")
    return done.stdout
