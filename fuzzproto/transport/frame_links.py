"""The link that raw frames go over: one that a URL names, or a veth pair. Standalone scripts embed this file."""

import ipaddress
import re
from contextlib import suppress
from pathlib import Path

from fuzzproto.transport.frame_guard import IPV6_TYPE
from fuzzproto.transport.frames import FrameFormat, LinkEnds

OWN_MAC, TARGET_MAC = "02:66:7a:00:00:02", "02:66:7a:00:00:01"
RAW_TABLES = {"packet": 8, "raw": 9, "raw6": 9}  # in /proc/net, each with the column of the inode


def parse_link(text: str) -> LinkEnds:
    """Takes INTERFACE/MAC?ip=ADDRESS. Raises ValueError, with what it needs."""
    path, has_query, query = text.partition("?")
    interface, _, mac = path.partition("/")
    if not interface or not re.fullmatch(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}", mac.lower()):
        raise ValueError("an interface and the target's MAC address, as six pairs of hex digits with colons")
    ends = LinkEnds(interface, mac.lower().replace("-", ":"))
    if not has_query:
        return ends
    with suppress(ValueError):
        host = ipaddress.ip_address(query.removeprefix("ip=").partition("%")[0])
        if query.startswith("ip=") and not (host.is_multicast or host.is_unspecified):
            return ends._replace(peer_host=str(host))
    raise ValueError("the target's own IP address after ?ip=, and no other parameter")


def private_link(interface: str, form: FrameFormat) -> LinkEnds:
    """Its addresses are reserved for documentation or for one link, so no real host has them."""
    prefix = "192.0.2." if form.ether_type != IPV6_TYPE else "fe80::" if form.is_link_local else "2001:db8::"
    return LinkEnds(interface, TARGET_MAC, f"{prefix}2", f"{prefix}1", is_private=True)


def own_end_setup(interface: str) -> list[str]:
    """Arguments for `ip`. Our end has no IP address, or our kernel would join in the conversation."""
    return [f"link set {interface} address {OWN_MAC}", *without_own_ipv6(interface)]


def target_end_setup(interface: str, ends: LinkEnds) -> list[str]:
    """Its addresses work at once, and it knows ours without asking."""
    if ":" in ends.peer_host:
        hosts = dict.fromkeys([ends.peer_host, "fe80::1"])
        addresses = [f"address add {host}/64 dev {interface} nodad" for host in hosts]
    else:
        addresses = [f"address add {ends.peer_host}/24 broadcast + dev {interface}"]
    return [
        f"link set {interface} address {TARGET_MAC}",
        *without_own_ipv6(interface),
        *addresses,
        f"link set {interface} up",
        f"neighbour add {ends.own_host} lladdr {OWN_MAC} dev {interface} nud permanent",
    ]


def without_own_ipv6(interface: str) -> list[str]:
    return [f"link set {interface} addrgenmode none"] if Path("/proc/net/if_inet6").exists() else []


def raw_sockets(process: int | str) -> set[str]:
    """The inodes of the packet and raw IP sockets that receive in the network namespace of a process."""
    inodes = set()
    for table, column in RAW_TABLES.items():
        with suppress(OSError):
            rows = map(str.split, Path(f"/proc/{process}/net/{table}").read_text().splitlines()[1:])
            inodes |= {row[column] for row in rows if table != "packet" or row[3] != "0000"}
    return inodes
