"""Sorts the traffic that is neither TCP nor UDP into flows of Ethernet frames or IP packets."""

from collections.abc import Iterable

from fuzzproto.capture.datagrams import DatagramFlows
from fuzzproto.capture.flow import Flow
from fuzzproto.capture.packets import RawPacket
from fuzzproto.session.model import TransportType

_ARP = (TransportType.ETHER, 0x0806)
# What any host sends by itself, as the first byte of the message.
INCIDENTAL_TYPES = {
    (TransportType.IP, 2): b"\x12\x16\x17\x22",  # IGMP's reports
    (TransportType.IP, 58): bytes([131, 132, 143, *range(133, 138)]),  # MLD's reports, and neighbour discovery
}


class RawFlows:
    def __init__(self) -> None:
        self._deliberate: list[tuple[RawPacket, int]] = []
        self._incidental: list[tuple[RawPacket, int]] = []

    def add(self, raw: RawPacket, frame: int) -> None:
        (self._incidental if _is_incidental(raw) else self._deliberate).append((raw, frame))

    def deliberate(self) -> list[Flow]:
        return _flows(self._deliberate)

    def incidental(self) -> list[Flow]:
        return _flows(self._incidental)


def _is_incidental(raw: RawPacket) -> bool:
    _, number = raw.packet.dst
    service, first_byte = (raw.transport, number), raw.packet.payload[raw.header_size : raw.header_size + 1]
    return service == _ARP or (service in INCIDENTAL_TYPES and first_byte in INCIDENTAL_TYPES[service])


def _flows(packets: Iterable[tuple[RawPacket, int]]) -> list[Flow]:
    sorters = {transport: DatagramFlows(transport) for transport in (TransportType.ETHER, TransportType.IP)}
    for raw, frame in packets:
        sorters[raw.transport].add(raw.packet, frame)
    return sorted((flow for sorter in sorters.values() for flow in sorter.flows()), key=lambda flow: flow.first_frame)
