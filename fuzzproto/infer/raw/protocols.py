"""Which of scapy's layers dissect a raw packet, and what their definitions leave unsaid."""

import logging
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

from fuzzproto.session.model import TransportType

# Importing a module binds its layers. These are by EtherType, where 0 is 802.3 with LLC, and by IP protocol.
_MODULES = {
    TransportType.ETHER: {
        0: ("contrib.cdp", "contrib.dtp", "contrib.isis", "contrib.vtp"),
        0x8808: ("contrib.mac_control",),
        0x8809: ("contrib.lacp",),
        0x8863: ("layers.ppp",),
        0x8864: ("layers.ppp",),
        0x888E: ("layers.eap",),
        0x88CC: ("contrib.lldp",),
        0x88D9: ("layers.lltd",),
    },
    TransportType.IP: {
        2: ("layers.igmp", "contrib.igmp", "contrib.igmpv3"),
        46: ("contrib.rsvp",),
        88: ("contrib.eigrp",),
        89: ("contrib.ospf",),
        103: ("contrib.pim",),
        112: ("layers.vrrp",),
    },
}
IP_HEADERS = ("IP", "IPv6")
# The layers whose checksum is not the internet checksum.
CHECKSUM_ALGORITHMS = {"OSPF_Hdr": "ospf", "ISIS_L1_LSP": "isis-lsp", "ISIS_L2_LSP": "isis-lsp"}
# By layer and field: the addresses of a packet's sender, and of its receiver.
SOURCE_FIELDS = {("IP", "src"), ("IPv6", "src"), ("ARP", "psrc"), ("ICMPv6ND_NA", "tgt")}
DESTINATION_FIELDS = {("IP", "dst"), ("IPv6", "dst"), ("ARP", "pdst"), ("ICMPv6ND_NS", "tgt")}


def first_layer(transport: TransportType, number: int, data: bytes) -> Any:
    """`number` is the EtherType or the IP protocol."""
    logging.getLogger("scapy.runtime").setLevel(logging.CRITICAL)
    from scapy.layers.l2 import LLC, Ether
    from scapy.packet import Raw

    for module in _MODULES[transport].get(number, ()):
        with suppress(ImportError), warnings.catch_warnings(action="ignore"):  # scapy moves them between releases
            import_module(f"scapy.{module}")
    if transport is TransportType.IP:
        from scapy.layers.inet import IP
        from scapy.layers.inet6 import IPv6

        return IPv6(data) if data[0] >> 4 == 6 else IP(data)
    return (Ether(bytes(12) + number.to_bytes(2) + data).payload or Raw(data)) if number else LLC(data)
