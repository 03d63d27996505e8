"""Packets per second from a capture file to reassembled flows, and whether the time grows linearly."""

import struct
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from statistics import median

from fuzzproto.capture.read import read_capture
from fuzzproto.capture.write import PcapFile

_SIZES = (100_000, 1_000_000)
_ROUNDS = 5
_LEAST_RATE = 50_000
_MOST_GROWTH = 1.25  # in the time for one packet, from the small capture to the large
_SYN, _ACK, _PUSH, _FIN = 0x02, 0x10, 0x18, 0x11
# From the client?, flags, size. Each connection is a handshake, three requests with long replies, and a close.
_CONVERSATION = (
    *((True, _SYN, 0), (False, _SYN | _ACK, 0), (True, _ACK, 0)),
    *((True, _PUSH, 200), (False, _ACK, 1400), (False, _PUSH, 300), (True, _ACK, 0)) * 3,
    *((True, _FIN, 0), (False, _FIN, 0), (True, _ACK, 0)),
)


def _frames() -> Iterator[bytes]:
    for number in count():
        ends = {True: (0x0A000000 + number // 20_000, 40_000 + number % 20_000), False: (0x0AFF0001, 80)}
        sent = {True: number, False: 7 * number}
        for side, flags, size in _CONVERSATION:
            (src, src_port), (dst, dst_port) = ends[side], ends[not side]
            ip = struct.pack("!BxHxxxxBBxxII", 0x45, 40 + size, 64, 6, src, dst)
            tcp = struct.pack("!HHIIBB6x", src_port, dst_port, sent[side], sent[not side], 0x50, flags)
            yield bytes(12) + b"\x08\x00" + ip + tcp + b"x" * size
            sent[side] += size + bool(flags & 0x03)


def _write(packets: int, folder: Path) -> Path:
    path = folder / f"{packets}.pcap"
    with path.open("wb") as file:
        pcap = PcapFile(file, link_type=1)
        for frame in islice(_frames(), packets):
            pcap.add(frame)
    return path


def _rate(path: Path) -> float:
    with path.open("rb") as stream:
        started = time.perf_counter()
        capture = read_capture(stream, path.name)
        seconds = time.perf_counter() - started
    assert len(capture.flows) >= int(path.stem) // len(_CONVERSATION)
    return capture.packets / seconds


def measure(folder: Path) -> bool:
    paths = [_write(packets, folder) for packets in _SIZES]
    rounds = [[_rate(path) for path in paths] for _ in range(_ROUNDS)]
    small, large = (median(rates) for rates in zip(*rounds, strict=True))
    print(f"Reading a capture into flows, medians of {_ROUNDS} interleaved runs:")
    for packets, rate in zip(_SIZES, (small, large), strict=True):
        print(f"  {packets:9,} packets  {rate:7,.0f} packets/s (goal {_LEAST_RATE:,})")
    print(f"  ten times the packets take {10 * small / large:.1f} times as long")
    return bool(min(small, large) >= _LEAST_RATE and small / large <= _MOST_GROWTH)
