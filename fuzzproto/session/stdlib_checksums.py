"""The checksums that need only the standard library. Standalone scripts embed this file."""

import zlib
from collections.abc import Callable
from functools import reduce
from operator import xor
from typing import NamedTuple


class Algorithm(NamedTuple):
    width: int  # in bytes
    compute: Callable[[bytes], int]


def _internet(data: bytes) -> int:
    """RFC 1071. Adding 16-bit words with end-around carry is the same as reducing modulo 65535."""
    number = int.from_bytes(data + b"\0" * (len(data) % 2), "big")
    return 0xFFFF - (number % 0xFFFF or (0xFFFF if number else 0))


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
}
