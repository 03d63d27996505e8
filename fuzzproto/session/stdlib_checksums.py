"""The checksums that need only the standard library. Standalone scripts embed this file."""

import hashlib
import struct
import zlib
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from operator import xor
from typing import NamedTuple


class Algorithm(NamedTuple):
    width: int  # in bytes
    compute: Callable[[bytes], int]


def _internet(data: bytes) -> int:
    """RFC 1071. Adding 16-bit words with end-around carry is the same as reducing modulo 65535."""
    number = int.from_bytes(data + b"\0" * (len(data) % 2), "big")
    return 0xFFFF - (number % 0xFFFF or (0xFFFF if number else 0))


def _after_ip_header(packet: bytes) -> int:
    """The internet checksum of an IP packet's payload behind its pseudo-header, as ICMPv6 and OSPFv3 have it."""
    if len(packet) >= 40 and packet[0] >> 4 == 6:
        addresses, protocol, at = packet[8:40], packet[6], 40
        while protocol in (0, 43, 60) and at + 1 < len(packet):  # extension headers
            protocol, at = packet[at], at + 8 + 8 * packet[at + 1]
    elif len(packet) >= 20:
        addresses, protocol, at = packet[12:20], packet[9], 4 * (packet[0] & 0xF)
    else:
        return 0
    return _internet(addresses + bytes([0, protocol]) + len(packet[at:]).to_bytes(4, "big") + packet[at:])


def _fletcher(data: bytes, at: int) -> int:
    """ISO 8473: the two bytes at this offset that bring both of Fletcher's sums to zero."""
    plain, weighted = sum(data), sum(accumulate(data))
    first = ((len(data) - at - 1) * plain - weighted) % 255 or 255
    return first << 8 | ((-plain - first) % 255 or 255)


def _words(data: bytes, order: str) -> tuple[int, ...]:
    """The 16-bit words, in the byte order ">" or "<". A zero completes the last one."""
    return struct.unpack_from(f"{order}{(len(data) + 1) // 2}H", data + b"\0")


def _running_sums(values: Sequence[int], bits: int, modulus: int) -> int:
    """Fletcher's checksum: the sum of the values in the low half, and the sum of all running sums in the high half."""
    return sum(accumulate(values)) % modulus << bits | sum(values) % modulus


def unkeyed_hash(name: str, size: int) -> Callable[[bytes], int]:
    """Returns the first bytes of a hash, as a big-endian number."""
    function = getattr(hashlib, name.removeprefix("double-"))

    def compute(data: bytes) -> int:
        if name.startswith("double-"):
            data = function(data, usedforsecurity=False).digest()
        return int.from_bytes(function(data, usedforsecurity=False).digest()[:size], "big")

    return compute


def crc(width: int, poly: int, init: int, reflected: bool, xorout: int) -> Callable[[bytes], int]:
    """Returns the CRC with these parameters. It works bit by bit, so only scripts use it, for want of a library."""

    def reflect(value: int, bits: int) -> int:
        return int(f"{value:0{bits}b}"[::-1], 2) if reflected else value

    def compute(data: bytes) -> int:
        value = init
        for byte in data:
            value ^= reflect(byte, 8) << width - 8
            for _ in range(8):
                value = (value << 1 ^ (poly if value >> width - 1 else 0)) & (1 << width) - 1
        return reflect(value, width) ^ xorout

    return compute


SUMS = {
    "crc32": Algorithm(4, zlib.crc32),
    "adler32": Algorithm(4, zlib.adler32),
    "internet": Algorithm(2, _internet),
    "xor8": Algorithm(1, lambda data: reduce(xor, data, 0)),
    "sum8": Algorithm(1, lambda data: sum(data) & 0xFF),
    "sum8-negated": Algorithm(1, lambda data: -sum(data) & 0xFF),
    "sum8-inverted": Algorithm(1, lambda data: ~sum(data) & 0xFF),
    "sum16": Algorithm(2, lambda data: sum(data) & 0xFFFF),
    "sum32": Algorithm(4, lambda data: sum(data) & 0xFFFFFFFF),
    "fletcher16": Algorithm(2, lambda data: _running_sums(data, 8, 255)),
    "fletcher16-mod256": Algorithm(2, lambda data: _running_sums(data, 8, 256)),
    "fletcher16-check-bytes": Algorithm(2, lambda data: _fletcher(data + b"\0\0", len(data))),
    "fletcher32-le": Algorithm(4, lambda data: _running_sums(_words(data, "<"), 16, 65535)),
    "fletcher32-be": Algorithm(4, lambda data: _running_sums(_words(data, ">"), 16, 65535)),
    "xor8-inverted": Algorithm(1, lambda data: reduce(xor, data, 0xFF)),
    "xor16": Algorithm(2, lambda data: reduce(xor, _words(data, ">"), 0)),
    "sum16-negated": Algorithm(2, lambda data: -sum(data) & 0xFFFF),
    "sum16-inverted": Algorithm(2, lambda data: ~sum(data) & 0xFFFF),
    "sum16-words-be": Algorithm(2, lambda data: sum(_words(data, ">")) & 0xFFFF),
    "sum16-words-le": Algorithm(2, lambda data: sum(_words(data, "<")) & 0xFFFF),
    "sum16-words-be-negated": Algorithm(2, lambda data: -sum(_words(data, ">")) & 0xFFFF),
    "sum16-words-le-negated": Algorithm(2, lambda data: -sum(_words(data, "<")) & 0xFFFF),
}
# These leave out a part of what they cover, so they are tried only on the packets of a raw capture.
PACKET_SUMS = {
    "internet-pseudo-header": Algorithm(2, _after_ip_header),
    "ospf": Algorithm(2, lambda data: _internet(data[:16] + data[24:])),  # RFC 2328, without the authentication
    "ospf-lsa": Algorithm(2, lambda data: _fletcher(data[2:], 14)),  # without the age
    "isis-lsp": Algorithm(2, lambda data: _fletcher(data[4:], 12)),  # from the LSP's id on
}
