"""The checksums that a token can be derived with, by name."""

import zlib
from collections.abc import Callable
from functools import reduce
from operator import xor
from typing import NamedTuple

import anycrc


class Algorithm(NamedTuple):
    width: int
    compute: Callable[[bytes], int]


def _internet(data: bytes) -> int:
    """RFC 1071. Adding 16-bit words with end-around carry is the same as reducing modulo 65535."""
    number = int.from_bytes(data + b"\0" * (len(data) % 2))
    return 0xFFFF - (number % 0xFFFF or (0xFFFF if number else 0))


# The common ones, by their names in the CRC RevEng catalogue. Likelier ones come first.
_CRCS = (
    "crc32-iscsi crc32-bzip2 crc32-mpeg-2 crc32-jamcrc crc32-cksum "
    "crc16-modbus crc16-ibm-3740 crc16-xmodem crc16-kermit crc16-arc crc16-ibm-sdlc crc16-dnp crc16-usb "
    "crc16-mcrf4xx crc16-maxim-dow crc16-umts crc16-genibus crc16-spi-fujitsu crc16-en-13757 "
    "crc8-smbus crc8-maxim-dow crc8-sae-j1850 crc8-autosar crc8-dvb-s2 crc8-i-432-1 crc8-rohc crc8-cdma2000"
)

CHECKSUMS = {
    "crc32": Algorithm(4, zlib.crc32),
    "adler32": Algorithm(4, zlib.adler32),
    "internet": Algorithm(2, _internet),
    "xor8": Algorithm(1, lambda data: reduce(xor, data, 0)),
    "sum8": Algorithm(1, lambda data: sum(data) & 0xFF),
    "sum8-negated": Algorithm(1, lambda data: -sum(data) & 0xFF),
    "sum8-inverted": Algorithm(1, lambda data: ~sum(data) & 0xFF),
    "sum16": Algorithm(2, lambda data: sum(data) & 0xFFFF),
    "sum32": Algorithm(4, lambda data: sum(data) & 0xFFFFFFFF),
} | {name: Algorithm(anycrc.models[name.upper()].width // 8, anycrc.Model(name.upper()).calc) for name in _CRCS.split()}
