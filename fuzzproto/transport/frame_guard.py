"""Keeps the IP packets in raw frames from going anywhere but to the target. Standalone scripts embed this file."""

from fuzzproto.capture.link_scope import stays_on_link

IPV4_TYPE, IPV6_TYPE = 0x0800, 0x86DD
VLAN_TYPES, MPLS_TYPES, PPPOE_TYPE = (0x8100, 0x88A8, 0x9100), (0x8847, 0x8848), 0x8864
IP_IN_PPP = {b"\0\x21": IPV4_TYPE, b"\0\x57": IPV6_TYPE}
IP_BY_VERSION = {4: IPV4_TYPE, 6: IPV6_TYPE}
ADDRESS_FIELDS = {IPV4_TYPE: (12, 4), IPV6_TYPE: (8, 16)}  # the offset of the source, and its size
SOURCE_ROUTES, ROUTING_HEADER = (0x83, 0x89), 43


def may_be_sent(ether_type: int, message: bytes, own: bytes, peer: bytes) -> bool:
    """A router would forward a packet to another destination, and the target would answer to another source."""
    ether_type, packet = unwrapped(ether_type, message)
    if not (destination := destination_of(ether_type, packet)):
        return True
    at, size = ADDRESS_FIELDS[ether_type]
    is_from_us = packet[at : at + size] in (own, bytes(size))
    return is_from_us and (destination == peer or stays_on_link(destination)) and not has_source_route(packet, size)


def destination_of(ether_type: int, packet: bytes) -> bytes:
    """Empty if it is not IP, or too short to have one."""
    at, size = ADDRESS_FIELDS.get(ether_type, (0, 0))
    return packet[at + size : at + 2 * size] if len(packet) >= at + 2 * size else b""


def unwrapped(ether_type: int, data: bytes) -> tuple[int, bytes]:
    """Takes off the tags and labels behind which a router finds IP."""
    while data:
        if ether_type in VLAN_TYPES:
            ether_type, data = int.from_bytes(data[2:4], "big"), data[4:]
        elif ether_type <= 1500 and data.startswith(b"\xaa\xaa\x03"):  # SNAP
            ether_type, data = int.from_bytes(data[6:8], "big"), data[8:]
        elif ether_type == PPPOE_TYPE:
            return IP_IN_PPP.get(data[6:8], ether_type), data[8:]
        elif ether_type in MPLS_TYPES and len(data) > 4:
            ether_type, data = IP_BY_VERSION.get(data[4] >> 4, -1) if data[2] & 1 else ether_type, data[4:]
        else:
            break
    return ether_type, data


def has_source_route(packet: bytes, address_size: int) -> bool:
    """With one, the target itself would pass the packet on."""
    if address_size == 16:
        header, at = packet[6], 40
        while header in (0, 60) and at + 1 < len(packet):
            header, at = packet[at], at + 8 + 8 * packet[at + 1]
        return header == ROUTING_HEADER
    options = packet[20 : 4 * (packet[0] & 0xF)]
    while len(options) > 1 and options[0] not in (0, *SOURCE_ROUTES):
        options = options[1 if options[0] == 1 else max(2, options[1]) :]
    return bool(options) and options[0] in SOURCE_ROUTES
