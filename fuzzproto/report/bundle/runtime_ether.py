"""Raw frames behind the calls of a datagram socket. Standalone scripts for ether:// embed this file."""

import ctypes
import ipaddress
import os
import select
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fuzzproto.report.bundle.runtime_command import WatchedCommand
from fuzzproto.report.bundle.runtime_verdict import CannotTry
from fuzzproto.transport.frame_links import own_end_setup, parse_link, private_link, raw_sockets, target_end_setup
from fuzzproto.transport.frames import FrameFormat, FrameSocket, LinkEnds, mac_bytes, own_host_on

NEW_USER, NEW_NETWORK = 0x10000000, 0x40000000
OWN_END, TARGET_END = "fuzz0", "eth0"
SOCKET_SECONDS, CARRIER_SECONDS = 30, 3


class EtherSocket:
    def __init__(self, url: str | None, form: FrameFormat, source: str, allow_public: bool) -> None:
        """Without a URL it builds a veth pair, and stays in the target's namespace. Raises OSError or ValueError."""
        self._timeout = 0.0
        self.ends = named_link(url, form, source, allow_public) if url else private_link(OWN_END, form)
        self.frames = FrameSocket(self.ends, form) if url else open_veth(self.ends, form)

    def await_opening(self, target: WatchedCommand) -> None:
        deadline = time.monotonic() + SOCKET_SECONDS
        while self.ends.is_private and not raw_sockets("self"):
            if target.code is not None or time.monotonic() > deadline:
                raise CannotTry(f"{target.output()}The command did not open a packet socket or a raw socket.")
            time.sleep(0.005)
        for _ in range(5):  # it may still be setting the socket up
            time.sleep(0.02)
            target.becomes_idle(SOCKET_SECONDS)

    def settimeout(self, timeout: float) -> None:
        self._timeout = timeout

    def sendto(self, data: bytes, address: object) -> None:
        self.frames.send(data)

    def recvfrom(self, size: int) -> tuple[bytes, None]:
        deadline = time.monotonic() + self._timeout
        while (left := deadline - time.monotonic()) > 0 and select.select([self.frames.sock], [], [], left)[0]:
            with suppress(BlockingIOError):
                return self.frames.receive(), None
        raise TimeoutError

    def close(self) -> None:
        pass


def named_link(url: str, form: FrameFormat, source: str, allow_public: bool) -> LinkEnds:
    try:
        ends = parse_link(url.removeprefix("ether://"))
    except ValueError as error:
        raise ValueError(f"it needs {error}") from None
    is_public = mac_bytes(ends.mac)[0] & 1 or (ends.peer_host and ipaddress.ip_address(ends.peer_host).is_global)
    if is_public and not allow_public:
        raise ValueError("that is a group or a public address; if all that it reaches is yours, add --allow-public")
    ends = ends._replace(own_host=source or own_host_on(ends.interface, ends.peer_host, form.ether_type))
    if form.needs_hosts and not (ends.own_host and ends.peer_host):
        raise ValueError("the messages hold IP addresses; add ?ip=ADDRESS, and --source if the interface has none")
    return ends


def open_veth(ends: LinkEnds, form: FrameFormat) -> FrameSocket:
    """A socket stays in the namespace in which it was made."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()

    def check(result: int) -> None:
        if result:
            raise OSError(f"no network namespace can be made here ({os.strerror(ctypes.get_errno())})")

    if libc.unshare(NEW_NETWORK):
        check(libc.unshare(NEW_USER | NEW_NETWORK))
        for name, content in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
            Path("/proc/self", name).write_text(content)
    theirs = os.open("/proc/self/ns/net", os.O_RDONLY)
    check(libc.unshare(NEW_NETWORK))
    ours = os.open("/proc/self/ns/net", os.O_RDONLY)
    pair = f"link add {OWN_END} type veth peer name {TARGET_END} netns /proc/{os.getpid()}/fd/{theirs}"
    run_ip([pair, *own_end_setup(OWN_END), f"link set {OWN_END} up"])
    frames = FrameSocket(ends, form)
    check(libc.setns(theirs, NEW_NETWORK))
    run_ip(["link set lo up", *target_end_setup(TARGET_END, ends)])
    for namespace, interface in ((ours, OWN_END), (theirs, TARGET_END)):
        check(libc.setns(namespace, NEW_NETWORK))
        deadline = time.monotonic() + CARRIER_SECONDS
        while "state UP" not in run_ip([f"link show {interface}"]) and time.monotonic() < deadline:
            time.sleep(0.01)
    return frames


def run_ip(commands: Sequence[str]) -> str:
    variables = {"PATH": os.environ.get("PATH", "") + ":/usr/sbin:/sbin"}
    try:
        done = subprocess.run(
            ["ip", "-batch", "-"], input="\n".join(commands), capture_output=True, text=True, env=variables
        )
    except FileNotFoundError:
        raise OSError("the link is built with the 'ip' command; install iproute2") from None
    if done.returncode:
        raise OSError(f"no veth pair can be built here ({done.stderr.strip()})")
    return done.stdout
