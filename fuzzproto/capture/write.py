"""Writes conversations as a pcap, with the handshakes and checksums that Wireshark expects."""

import ipaddress
import re
import struct
import time
from typing import BinaryIO

from fuzzproto.capture.tls_mark import tls_mark
from fuzzproto.session.checksums import checksum_named
from fuzzproto.session.model import Side, TransportType, host_of, port_of

ETHERNET, RAW_IP = 1, 101
LARGEST_SEGMENT = 65000
_SYN, _ACK, _PUSH, _FIN = 0x02, 0x10, 0x18, 0x11
_STAND_IN_MACS = {Side.CLIENT: b"\2\0\0\0\0\2", Side.SERVER: b"\2\0\0\0\0\1"}
_checksum = checksum_named("internet").compute


def link_type_of(transport: TransportType) -> int:
    return ETHERNET if transport is TransportType.ETHER else RAW_IP


class PcapFile:
    def __init__(self, stream: BinaryIO, link_type: int = RAW_IP) -> None:
        self._stream = stream
        self.link_type, self.frames = link_type, 0
        stream.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, link_type))
        stream.flush()

    def add(self, frame: bytes) -> None:
        seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
        self._stream.write(struct.pack("<IIII", seconds, microseconds, len(frame), len(frame)) + frame)
        self._stream.flush()  # so that a recording survives a kill
        self.frames += 1


class RawPcapConversation:
    """Writes Ethernet payloads, to a file of link type ETHERNET, or whole IP packets, to one of RAW_IP.

    `client` and `server` are as in a flow, such as "[02:00:00:00:00:01]:35020". IP packets need neither.
    """

    def __init__(self, file: PcapFile, client: str = "", server: str = "") -> None:
        self._file, self._ends = file, {Side.CLIENT: client, Side.SERVER: server}

    def send(self, sender: Side, data: bytes, src: str = "") -> None:
        """`src` is for an answer to a multicast, which does not come from the server's address."""
        if self._file.link_type == ETHERNET:
            dst, src = self._ends[sender.other], src or self._ends[sender]
            ether_type = int(port_of(self._ends[Side.SERVER])) or min(len(data), 1500)  # 802.3 has a length there
            data = _mac(dst, sender.other) + _mac(src, sender) + ether_type.to_bytes(2) + data
        self._file.add(data)


def _mac(address: str, side: Side) -> bytes:
    """A session file need not name one."""
    digits = host_of(address).replace(":", "")
    return bytes.fromhex(digits) if re.fullmatch("[0-9a-fA-F]{12}", digits) else _STAND_IN_MACS[side]


class PcapConversation:
    """Writes TCP or UDP as raw IP. `client` and `server` are each an address and a port, of the same IP version."""

    def __init__(
        self, file: PcapFile, transport: TransportType, client: tuple[str, int], server: tuple[str, int]
    ) -> None:
        self._file, self._is_tcp = file, transport is TransportType.TCP
        self._ends = {
            side: (ipaddress.ip_address(host).packed, port)
            for side, (host, port) in zip(Side, (client, server), strict=True)
        }
        self._ended: set[Side] = set()
        self._sent = dict.fromkeys(Side, file.frames << 20)  # a new start, in case the ports have been used before
        if self._is_tcp:
            for side, flags in ((Side.CLIENT, _SYN), (Side.SERVER, _SYN | _ACK), (Side.CLIENT, _ACK)):
                self._packet(side, b"", flags)

    def send(self, sender: Side, data: bytes) -> None:
        if self._is_tcp:
            for at in range(0, len(data), LARGEST_SEGMENT):
                self._packet(sender, data[at : at + LARGEST_SEGMENT], _PUSH)
        else:
            self._packet(sender, data, _PUSH)

    def start_tls(self, alpn: str = "") -> None:
        """Marks all that follows as the plain text of TLS."""
        if self._is_tcp:
            self._packet(Side.CLIENT, b"", _ACK, tls_mark(alpn))

    def end(self, sender: Side) -> None:
        """This side has finished sending."""
        if self._is_tcp and sender not in self._ended:
            self._ended.add(sender)
            self._packet(sender, b"", _FIN)

    def close(self, sender: Side = Side.CLIENT) -> None:
        if self._is_tcp:
            self.end(sender)
            self.end(sender.other)
            self._packet(sender, b"", _ACK)

    def _packet(self, sender: Side, data: bytes, flags: int, options: bytes = b"") -> None:
        (src, src_port), (dst, dst_port) = self._ends[sender], self._ends[sender.other]
        if self._is_tcp:
            seq = self._sent[sender] % 2**32
            ack = self._sent[sender.other] % 2**32 if flags & _ACK else 0
            protocol, sum_at = 6, 16
            words = 5 + len(options) // 4
            body = struct.pack("!HHIIBBH4x", src_port, dst_port, seq, ack, words << 4, flags, 0xFFFF) + options + data
            self._sent[sender] += len(data) + (1 if flags & 0x03 else 0)  # SYN and FIN take a sequence number
        else:
            protocol, sum_at = 17, 6
            body = struct.pack("!HHH2x", src_port, dst_port, 8 + len(data)) + data
        total = _checksum(src + dst + struct.pack("!HH", protocol, len(body)) + body) or 0xFFFF
        body = body[:sum_at] + total.to_bytes(2) + body[sum_at + 2 :]
        if len(src) == 4:
            header = struct.pack("!BxH2xHBB2x4s4s", 0x45, (20 + len(body)) % 65536, 0x4000, 64, protocol, src, dst)
            header = header[:10] + _checksum(header).to_bytes(2) + header[12:]
        else:
            header = struct.pack("!IHBB16s16s", 6 << 28, len(body), protocol, 64, src, dst)
        self._file.add(header + body)
