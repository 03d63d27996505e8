"""A virtual cable between the target's network namespace and a new one for this process."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.process.isolation import enter_network, isolate

OUR_END, THEIR_END = "fuzz0", "eth0"
SERVER_ADDRESS, CLIENT_ADDRESS = "192.0.2.1", "192.0.2.2"  # reserved for documentation, so no real host has them
_CARRIER_SECONDS = 3


def lay_cable(supervisor: int, we_serve: bool) -> None:
    """The supervisor stays where we were. A client under test gets no address, since asking for one is its job."""
    isolate()
    _ip("link", "add", OUR_END, "type", "veth", "peer", "name", THEIR_END, "netns", str(supervisor))
    _bring_up(OUR_END, SERVER_ADDRESS if we_serve else CLIENT_ADDRESS)
    with Path("/proc/self/ns/net").open("rb") as ours, Path(f"/proc/{supervisor}/ns/net").open("rb") as theirs:
        enter_network(theirs.fileno())
        try:
            _bring_up(THEIR_END, None if we_serve else SERVER_ADDRESS)
            _wait_for_carrier(THEIR_END)
        finally:
            enter_network(ours.fileno())
    _wait_for_carrier(OUR_END)


def _bring_up(interface: str, address: str | None) -> None:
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
