"""Sockets for multicast and broadcast. Standalone scripts embed this file, so it imports nothing of fuzzproto's."""

import ipaddress
import socket
import struct

EVERYONE, LOOPBACK = "255.255.255.255", "127.0.0.1"


def is_group(host: str) -> bool:
    """Whether it is an address at which every device on a link may listen."""
    try:
        return host == EVERYONE or ipaddress.ip_address(host).is_multicast
    except ValueError:
        return False


def loopback_name() -> str:
    return socket.if_indextoname(1)


def aim_at_group(sock: socket.SocketType, group: str, source: str, interface: str) -> None:
    """Keeps what it sends on one link. IPv4 chooses that by the `source` address, and IPv6 by the `interface`."""
    if sock.family == socket.AF_INET6:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 1)
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_IF, _interface_index(interface))
    elif group == EVERYONE:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 1)
        if interface:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
    else:
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 1)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(source or "0.0.0.0"))


def join_group(sock: socket.SocketType, group: str, source: str, interface: str) -> None:
    index = struct.pack("I", _interface_index(interface))
    if sock.family == socket.AF_INET6:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, socket.inet_pton(sock.family, group) + index)
    elif group != EVERYONE:
        request = socket.inet_aton(group) + socket.inet_aton(source or "0.0.0.0") + index
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)


def _interface_index(interface: str) -> int:
    return socket.if_nametoindex(interface) if interface else 0
