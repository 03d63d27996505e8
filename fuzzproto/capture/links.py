"""Finds the IP packet inside a link-layer frame.

Each function returns the packet's offset, or -1. Scapy's dissectors do this too, at a fiftieth of the speed.
"""

import struct
from collections.abc import Callable

NOT_IP = -1
ENCRYPTED = -2

_IP_TYPES = (0x0800, 0x86DD)
_VLAN_TYPES = (0x8100, 0x88A8, 0x9100, 0x9200)
_MPLS_TYPES = (0x8847, 0x8848)
_PPPOE_SESSION = 0x8864
_PPP_IN_GRE = 0x880B
_BRIDGED_ETHERNET = 0x6558
_BACKBONE_BRIDGING = 0x88E7  # 802.1ah
_LARGEST_802_3_LENGTH = 1500
_NFLOG_PAYLOAD = 9
_PKTAP_TYPES = (149, 258)  # macOS writes the first
_SNAP = b"\xaa\xaa\x03"


def by_ether_type(data: bytes, ether_type: int, at: int) -> int:
    """Follows a payload that is labelled with an EtherType."""
    while ether_type not in _IP_TYPES:
        if ether_type in _VLAN_TYPES:
            ether_type, at = data[at + 2] << 8 | data[at + 3], at + 4
        elif ether_type in _MPLS_TYPES:
            while not data[at + 2] & 1:
                at += 4
            at += 4
            if data[at] >> 4:
                return at
            ether_type, at = _BRIDGED_ETHERNET, at + 4  # a pseudowire's control word
        elif ether_type == _BRIDGED_ETHERNET:
            ether_type, at = data[at + 12] << 8 | data[at + 13], at + 14
        elif ether_type == _BACKBONE_BRIDGING:
            ether_type, at = _BRIDGED_ETHERNET, at + 4
        elif ether_type == _PPPOE_SESSION:
            return _ppp(data, at + 6)
        elif ether_type == _PPP_IN_GRE:
            return _ppp(data, at)
        elif ether_type <= _LARGEST_802_3_LENGTH and data.startswith(_SNAP, at):
            ether_type, at = data[at + 6] << 8 | data[at + 7], at + 8
        else:
            return NOT_IP
    return at


def ethernet(data: bytes, at: int = 0) -> int:
    return by_ether_type(data, data[at + 12] << 8 | data[at + 13], at + 14)


def ethernet_payload(data: bytes) -> tuple[int, int, int | None]:
    """The EtherType after any VLAN tags, and the payload's offset. An 802.3 frame has type 0, and a known size."""
    at = 12
    while (ether_type := data[at] << 8 | data[at + 1]) in _VLAN_TYPES:
        at += 4
    return (0, at + 2, ether_type) if ether_type <= _LARGEST_802_3_LENGTH else (ether_type, at + 2, None)


def _ppp(data: bytes, at: int = 0) -> int:
    if data.startswith(b"\xff\x03", at):
        at += 2
    if not data[at]:  # the protocol number may be compressed to its low byte
        at += 1
    return at + 1 if data[at] in (0x21, 0x57) else NOT_IP


def _cisco_hdlc(data: bytes, at: int = 0) -> int:
    return by_ether_type(data, data[at + 2] << 8 | data[at + 3], at + 4)


def _serial(data: bytes, at: int = 0) -> int:
    """The link types for PPP also carry Cisco HDLC, which has addresses of its own."""
    return (_cisco_hdlc if data[at] in (0x0F, 0x8F) else _ppp)(data, at)


def _nflog(data: bytes) -> int:
    """The attributes are in the byte order of the recording host. Their types are small, which gives it away."""
    at = 4
    while at < len(data):
        size, kind = struct.unpack_from("<HH" if data[6] else ">HH", data, at)
        if kind == _NFLOG_PAYLOAD:
            return at + 4
        at += max(4, size + -size % 4)
    return NOT_IP


def _pktap(data: bytes) -> int:
    size, _, link_type = struct.unpack_from("<III", data)
    if link_type in _PKTAP_TYPES or link_type not in LINK_TYPES:
        return NOT_IP
    at = LINK_TYPES[link_type](data[size:])
    return size + at if at >= 0 else at


def _wireless(data: bytes, at: int = 0) -> int:
    control, flags = data[at], data[at + 1]
    if control & 0x4C != 0x08:  # not a data frame, or one with no body
        return NOT_IP
    if flags & 0x40:
        return ENCRYPTED
    body = at + (30 if flags & 3 == 3 else 24)
    if control & 0x80:  # quality of service, with which an HT control field may come
        aggregated = data[body] & 0x80
        body += (6 if flags & 0x80 else 2) + (14 if aggregated else 0)
    if not data.startswith(_SNAP, body):
        body += -(body - at) % 4  # some drivers pad the header
    return by_ether_type(data, 0, body)


def _little_endian(data: bytes, start: int, end: int) -> int:
    return int.from_bytes(data[start:end], "little")


# The numbers are the LINKTYPE_ values of pcap and pcapng.
LINK_TYPES: dict[int, Callable[[bytes], int]] = {
    0: lambda data: 4,  # BSD loopback
    1: ethernet,
    9: _serial,
    12: lambda data: 0,  # raw IP, as some systems number it
    14: lambda data: 0,
    50: _serial,
    51: lambda data: _ppp(data, 6),  # PPPoE without Ethernet
    101: lambda data: 0,  # raw IP
    104: _cisco_hdlc,
    105: _wireless,
    108: lambda data: 4,  # OpenBSD loopback
    112: _cisco_hdlc,  # as NetBSD numbers it
    113: lambda data: by_ether_type(data, data[14] << 8 | data[15], 16),  # Linux cooked v1
    119: lambda data: _wireless(data, _little_endian(data, 4, 8)),  # Prism
    127: lambda data: _wireless(data, _little_endian(data, 2, 4)),  # radiotap
    163: lambda data: _wireless(data, int.from_bytes(data[4:8])),  # AVS
    192: lambda data: (_wireless if data[4] == 105 else ethernet)(data, _little_endian(data, 2, 4)),  # PPI
    204: lambda data: _serial(data, 1),  # PPP after a byte for the direction
    205: lambda data: _cisco_hdlc(data, 1),  # the same for Cisco HDLC
    228: lambda data: 0,  # raw IPv4
    229: lambda data: 0,  # raw IPv6
    239: _nflog,
    276: lambda data: by_ether_type(data, data[0] << 8 | data[1], 20),  # Linux cooked v2
    **dict.fromkeys(_PKTAP_TYPES, _pktap),
}


def gre(data: bytes, at: int) -> int:
    flags, ether_type = data[at] << 8 | data[at + 1], data[at + 2] << 8 | data[at + 3]
    at += 4 + 4 * (flags & 0xB080).bit_count()  # checksum, key, sequence and acknowledgment are optional
    if ether_type == 0x88BE:  # ERSPAN: type II has a sequence number and a header, type I neither
        return ethernet(data, at + (8 if flags & 0x1000 else 0))
    if ether_type == 0x22EB:  # ERSPAN type III
        return ethernet(data, at + (20 if data[at + 11] & 1 else 12))
    return by_ether_type(data, ether_type, at)


def _vxlan(data: bytes, at: int) -> int:
    return ethernet(data, at + 8) if data[at] & 0x08 else NOT_IP


def _geneve(data: bytes, at: int) -> int:
    return by_ether_type(data, data[at + 2] << 8 | data[at + 3], at + 8 + 4 * (data[at] & 0x3F))


UDP_TUNNELS: dict[int, Callable[[bytes, int], int]] = {4789: _vxlan, 8472: _vxlan, 6081: _geneve}
