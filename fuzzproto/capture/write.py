"""Writes conversations as a pcap of raw IP packets, with the handshakes and checksums that Wireshark expects."""

import ipaddress
import struct
import time
from typing import BinaryIO

from fuzzproto.session.checksums import CHECKSUMS
from fuzzproto.session.model import Side, TransportType

RAW_IP = 101
LARGEST_SEGMENT = 65000
_SYN, _ACK, _PUSH, _FIN = 0x02, 0x10, 0x18, 0x11
_checksum = CHECKSUMS["internet"].compute


class PcapFile:
    def __init__(self, stream: BinaryIO, link_type: int = RAW_IP) -> None:
        self._stream = stream
        self.frames = 0
        stream.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, link_type))

    def add(self, frame: bytes) -> None:
        seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
        self._stream.write(struct.pack("<IIII", seconds, microseconds, len(frame), len(frame)) + frame)
        self._stream.flush()  # so that a recording survives a kill
        self.frames += 1


class PcapConversation:
    """Writes one conversation. `client` and `server` are each an address and a port, of the same IP version."""

    def __init__(
        self, file: PcapFile, transport: TransportType, client: tuple[str, int], server: tuple[str, int]
    ) -> None:
        self._file, self._is_tcp = file, transport is TransportType.TCP
        self._ends = {
            side: (ipaddress.ip_address(host).packed, port)
            for side, (host, port) in zip(Side, (client, server), strict=True)
        }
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

    def close(self) -> None:
        if self._is_tcp:
            for side, flags in ((Side.CLIENT, _FIN), (Side.SERVER, _FIN), (Side.CLIENT, _ACK)):
                self._packet(side, b"", flags)

    def _packet(self, sender: Side, data: bytes, flags: int) -> None:
        (src, src_port), (dst, dst_port) = self._ends[sender], self._ends[sender.other]
        if self._is_tcp:
            seq = self._sent[sender] % 2**32
            ack = self._sent[sender.other] % 2**32 if flags & _ACK else 0
            protocol, sum_at = 6, 16
            body = struct.pack("!HHIIBBH4x", src_port, dst_port, seq, ack, 0x50, flags, 0xFFFF) + data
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
