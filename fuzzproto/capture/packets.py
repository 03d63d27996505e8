"""Decodes a frame down to its innermost TCP segment or UDP datagram, or else to a raw packet."""

import struct
from collections import Counter
from typing import NamedTuple

from fuzzproto.capture import links, unsupported
from fuzzproto.capture.copies import COOKED_HEADERS
from fuzzproto.capture.fragments import Fragments, unfragmented
from fuzzproto.capture.tls_mark import EXPERIMENTAL_OPTION, marked_alpn
from fuzzproto.session.model import TransportType
from fuzzproto.session.text import counted

Endpoint = tuple[bytes, int]

_TCP, _UDP, _GRE, _FRAGMENT, _AUTHENTICATION = 6, 17, 47, 44, 51
_INNER_IP = 4  # the header that follows is IP; it tells its version itself
_IP_IN_IP = (_INNER_IP, 41)
_IPV6_OPTIONS = (0, 43, 60, 135)
_MOST_LAYERS = 32
_ETHERNET = 1

_IPV4 = struct.Struct("!BxHHHxBxx4s4s").unpack_from
_IPV6 = struct.Struct("!4xHBx16s16s").unpack_from
_IPV6_FRAGMENT = struct.Struct("!BxHI").unpack_from
_TCP_HEADER = struct.Struct("!HHIIBB").unpack_from
_UDP_HEADER = struct.Struct("!HHH").unpack_from


class Packet(NamedTuple):
    """`size` is the payload's size on the wire, which a snapshot length may have cut. `flags` is None for UDP."""

    src: Endpoint
    dst: Endpoint
    payload: bytes
    size: int
    flags: int | None = None
    seq: int = 0
    ack: int = 0
    tls_mark: str | None = None  # the ALPN, in the empty segment that marks the start of TLS


class RawPacket(NamedTuple):
    """An Ethernet frame's payload, or a whole IP packet. Its EtherType or protocol stands for both ports."""

    transport: TransportType
    packet: Packet
    header_size: int = 0


class Decoder:
    def __init__(self) -> None:
        self._fragments = Fragments()
        self._skipped: Counter[str] = Counter()
        self.refused: Counter[str] = Counter()  # why packets cannot be played, however well they were captured
        self.not_ip: set[str] = set()  # the same, for frames that are no loss beside other traffic

    def warnings(self) -> list[str]:
        unfinished = Counter({"some of their IP fragments are missing": self._fragments.unfinished})
        skipped = unfinished + self._skipped + self.refused
        return [f"skipped {counted(count, 'packet')}: {reason}" for reason, count in skipped.items()]

    def decode_any(self, link_type: int, data: bytes, cut: int) -> Packet | RawPacket | None:
        """`cut` is the number of bytes that the snapshot length took off the frame."""
        find_ip = links.LINK_TYPES.get(link_type)
        if find_ip is None:
            self.refused[unsupported.link_reason(link_type)] += 1
            return None
        try:
            at = find_ip(data)
            if at >= 0:
                return self._from_ip(data, at)
            if link_type == _ETHERNET:
                return _raw_frame(data, max(0, cut))
            if at == links.ENCRYPTED:
                self.refused[unsupported.ENCRYPTED_WIRELESS] += 1
            elif link_type in COOKED_HEADERS:
                self.not_ip.add(unsupported.cooked_reason(link_type, data))
        except (IndexError, struct.error):
            self._skipped["the snapshot length cut their headers" if cut > 0 else "their headers are malformed"] += 1
        return None

    def _from_ip(self, data: bytes, at: int) -> Packet | RawPacket | None:
        """Walks through headers and tunnels. `end` is where the packet ended on the wire, before any padding."""
        protocol, src, dst, start, end = _INNER_IP, b"", b"", 0, 0
        for _ in range(_MOST_LAYERS):
            fragment = None
            if protocol == _TCP:
                src_port, dst_port, seq, ack, words, flags = _TCP_HEADER(data, at)
                options, at = at + 20, at + (words >> 4) * 4
                if words < 0x50 or at > end:
                    raise IndexError
                mark = None
                if options < at == end <= len(data) and data[options] == EXPERIMENTAL_OPTION:
                    mark = marked_alpn(data[options:at])
                return Packet((src, src_port), (dst, dst_port), data[at:end], end - at, flags, seq, ack, mark)
            if protocol == _UDP:
                src_port, dst_port, size = _UDP_HEADER(data, at)
                end = min(end, at + size) if size >= 8 else end
                inner = _tunnelled(data, at + 8, dst_port) if dst_port in links.UDP_TUNNELS else None
                if inner is None:
                    return Packet((src, src_port), (dst, dst_port), data[at + 8 : end], max(0, end - at - 8))
                protocol, at = _INNER_IP, inner
            elif protocol in _IP_IN_IP:
                start, version = at, data[at] >> 4 if at >= 0 else None
                # With segmentation offload the length is zero, and the packet fills the frame.
                if version == 4:
                    first, size, identifier, fragment_field, protocol, src, dst = _IPV4(data, at)
                    if first < 0x45:
                        raise IndexError
                    at, end = at + (first & 0xF) * 4, at + size if size else len(data)
                    if fragment_field & 0x3FFF:
                        fragment = (fragment_field & 0x1FFF) * 8, bool(fragment_field & 0x2000)
                elif version == 6:
                    size, protocol, src, dst = _IPV6(data, at)
                    at, end = at + 40, at + 40 + size if size else len(data)
                else:
                    return None
            elif protocol == _FRAGMENT:
                protocol, fragment_field, identifier = _IPV6_FRAGMENT(data, at)
                at, fragment = at + 8, (fragment_field & 0xFFF8, bool(fragment_field & 1))
            elif protocol in _IPV6_OPTIONS:
                protocol, at = data[at], at + 8 + data[at + 1] * 8
            elif protocol == _AUTHENTICATION:
                protocol, at = data[at], at + 8 + data[at + 1] * 4
            elif protocol == _GRE:
                protocol, at = _INNER_IP, links.gre(data, at)
            elif protocol in unsupported.IP_PROTOCOLS:
                self.refused[unsupported.IP_PROTOCOLS[protocol]] += 1
                return None
            elif at > end:
                raise IndexError
            else:
                packet = Packet((src, protocol), (dst, protocol), data[start:end], end - start)
                return RawPacket(TransportType.IP, packet, at - start)
            if fragment:
                if end > len(data):
                    raise IndexError
                offset, has_more = fragment
                whole = self._fragments.add((src, dst, protocol, identifier), offset, data[at:end], has_more)
                if whole is None:
                    return None
                if protocol not in (_TCP, _UDP):  # a raw packet needs its header
                    protocol, whole = _INNER_IP, unfragmented(data[start:at], protocol, whole)
                data, at, end = whole, 0, len(whole)
        return None


def _raw_frame(data: bytes, cut: int) -> RawPacket:
    ether_type, at, size = links.ethernet_payload(data)
    on_wire = len(data) + cut - at
    size = on_wire if size is None else min(size, on_wire)
    packet = Packet((data[6:12], ether_type), (data[:6], ether_type), data[at : at + size], size)
    return RawPacket(TransportType.ETHER, packet)


def _tunnelled(data: bytes, at: int, port: int) -> int | None:
    """The offset of the inner packet, or None when other traffic merely uses a tunnel's port."""
    try:
        inner = links.UDP_TUNNELS[port](data, at)
    except IndexError:
        return None
    carries_arp = data[at + 20 : at + 22] == b"\x08\x06"
    return inner if inner >= 0 or carries_arp else None
