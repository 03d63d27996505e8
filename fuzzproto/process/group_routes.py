"""Routes multicast and broadcast to loopback in our own network namespace, or no program there could join a group."""

import os
import socket
import struct
from contextlib import suppress
from ipaddress import ip_network

from fuzzproto.errors import JobError

_SET_INTERFACE_FLAGS, _UP_WITH_MULTICAST = 0x8914, 0x1001
_NEW_ROUTE, _CREATE_AND_ACKNOWLEDGE = 24, 0x405
_DESTINATION, _INTERFACE, _SOURCE = 1, 4, 7  # a route's attributes
_MAIN_TABLE, _UNICAST, _LOCAL = 254, 1, 2
_STATIC, _LINK_SCOPE = 4, 253


def route_groups_to_loopback() -> None:
    """By netlink, since the `ip` command would not inherit our rights in a user namespace."""
    import fcntl

    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
            fcntl.ioctl(sock, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP_WITH_MULTICAST))
        for network in ("224.0.0.0/4", "255.255.255.255/32"):
            _add_route(network, _UNICAST, "127.0.0.1")
    except OSError as error:
        raise JobError(f"--isolate cannot route multicast here ({error.strerror}); leave it out") from None
    with suppress(OSError):  # the kernel may lack IPv6
        _add_route("ff00::/8", _LOCAL, "::1")  # it would turn any other kind of route over loopback into a refusal


def _add_route(text: str, kind: int, source: str) -> None:
    network = ip_network(text)
    family = socket.AF_INET if network.version == 4 else socket.AF_INET6
    attributes = {
        _DESTINATION: network.network_address.packed,
        _INTERFACE: struct.pack("I", socket.if_nametoindex("lo")),
        _SOURCE: socket.inet_pton(family, source),
    }
    route = struct.pack("8BI", family, network.prefixlen, 0, 0, _MAIN_TABLE, _STATIC, _LINK_SCOPE, kind, 0)
    route += b"".join(struct.pack("HH", 4 + len(value), name) + value for name, value in attributes.items())
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as sock:
        sock.send(struct.pack("IHHII", 16 + len(route), _NEW_ROUTE, _CREATE_AND_ACKNOWLEDGE, 0, 0) + route)
        (error,) = struct.unpack_from("i", sock.recv(4096), 16)
    if error:
        raise OSError(-error, os.strerror(-error))
