"""The checksums that a token can be derived with, by name."""

import binascii
import zlib
from collections.abc import Callable
from functools import reduce
from operator import xor
from typing import NamedTuple


class Algorithm(NamedTuple):
    width: int
    compute: Callable[[bytes], int]


def _internet(data: bytes) -> int:
    """RFC 1071. Adding 16-bit words with end-around carry is the same as reducing modulo 65535."""
    number = int.from_bytes(data + b"\0" * (len(data) % 2))
    return 0xFFFF - (number % 0xFFFF or (0xFFFF if number else 0))


CHECKSUMS = {
    "crc32": Algorithm(4, zlib.crc32),
    "adler32": Algorithm(4, zlib.adler32),
    "crc16-xmodem": Algorithm(2, lambda data: binascii.crc_hqx(data, 0)),
    "crc16-ibm-3740": Algorithm(2, lambda data: binascii.crc_hqx(data, 0xFFFF)),
    "internet": Algorithm(2, _internet),
    "sum8": Algorithm(1, lambda data: sum(data) & 0xFF),
    "xor8": Algorithm(1, lambda data: reduce(xor, data, 0)),
}
