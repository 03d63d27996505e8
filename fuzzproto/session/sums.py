"""The checksums that need only the standard library, each with its width. Standalone scripts embed this file."""

import zlib
from collections.abc import Callable
from functools import reduce
from operator import xor


def _internet(data: bytes) -> int:
    """RFC 1071. Adding 16-bit words with end-around carry is the same as reducing modulo 65535."""
    number = int.from_bytes(data + b"\0" * (len(data) % 2), "big")
    return 0xFFFF - (number % 0xFFFF or (0xFFFF if number else 0))


SUMS: dict[str, tuple[int, Callable[[bytes], int]]] = {
    "crc32": (4, zlib.crc32),
    "adler32": (4, zlib.adler32),
    "internet": (2, _internet),
    "xor8": (1, lambda data: reduce(xor, data, 0)),
    "sum8": (1, lambda data: sum(data) & 0xFF),
    "sum8-negated": (1, lambda data: -sum(data) & 0xFF),
    "sum8-inverted": (1, lambda data: ~sum(data) & 0xFF),
    "sum16": (2, lambda data: sum(data) & 0xFFFF),
    "sum32": (4, lambda data: sum(data) & 0xFFFFFFFF),
}
