"""The checksums that a token can be derived with, by name."""

import re
from functools import lru_cache
from typing import NamedTuple

import anycrc

from fuzzproto.session.stdlib_checksums import PACKET_SUMS, SUMS, Algorithm, unkeyed_hash

# Likelier ones come first. CRCs go by their names in the CRC RevEng catalogue.
_COMMON = (
    "crc32 adler32 internet xor8 sum8 sum8-negated sum8-inverted sum16 sum32 "
    "crc32-iscsi crc32-bzip2 crc32-mpeg-2 crc32-jamcrc crc32-cksum "
    "crc16-modbus crc16-ibm-3740 crc16-xmodem crc16-kermit crc16-arc crc16-ibm-sdlc crc16-dnp crc16-usb "
    "crc16-mcrf4xx crc16-maxim-dow crc16-umts crc16-genibus crc16-spi-fujitsu crc16-en-13757 "
    "crc8-smbus crc8-maxim-dow crc8-sae-j1850 crc8-autosar crc8-dvb-s2 crc8-i-432-1 crc8-rohc crc8-cdma2000"
)
COMMON_CHECKSUMS = tuple(_COMMON.split())
VERSION_1_CHECKSUMS = frozenset(COMMON_CHECKSUMS)  # those that a session file of version 1 may name
HASH_SIZES = {"md5": 16, "sha1": 20, "sha256": 32, "double-sha256": 32, "sha512": 64, "sha224": 28, "sha384": 48}
_CATALOGUE = {name.lower(): model for name, model in anycrc.models.items() if model.width in (8, 16, 24, 32, 64)}
_ZLIB_CRC = "crc32-iso-hdlc"  # which goes by "crc32"
CHECKSUM_NAMES = tuple(dict.fromkeys([*COMMON_CHECKSUMS, *SUMS, *_CATALOGUE, *HASH_SIZES, *PACKET_SUMS]))
EXAMPLES = "crc32, crc16-modbus, sum8, fletcher16, sha256-32 or crc16:poly=1021:init=ffff:xorout=0:reflected"

_HEX = "(?:0x)?([0-9a-f]{1,16})"
_CRC_NAME = re.compile(rf"crc(8|16|24|32|40|48|56|64):poly={_HEX}(?::init={_HEX})?(?::xorout={_HEX})?(:reflected)?")
_HASH_NAME = re.compile(rf"({'|'.join(HASH_SIZES)})(?:-([1-9][0-9]{{0,2}}))?")


class CrcParameters(NamedTuple):
    """As the catalogue gives them: `poly` lacks its highest term, and neither it nor `init` is reflected."""

    bits: int
    poly: int
    init: int
    reflected: bool
    xorout: int

    @property
    def name(self) -> str:
        if listed := next((name for name in _CATALOGUE if CrcParameters.named(name) == self), None):
            return "crc32" if listed == _ZLIB_CRC else listed
        numbers = f"poly={self.poly:x}:init={self.init:x}:xorout={self.xorout:x}"
        return f"crc{self.bits}:{numbers}{':reflected' if self.reflected else ''}"

    @staticmethod
    def named(name: str) -> "CrcParameters | None":
        if model := _CATALOGUE.get(name):
            return CrcParameters(model.width, model.poly, model.init, bool(model.refin), model.xorout)
        if not (given := _CRC_NAME.fullmatch(name)):
            return None
        bits, (poly, init, xorout) = int(given[1]), (int(digits or "0", 16) for digits in given.group(2, 3, 4))
        is_valid = poly and not (poly | init | xorout) >> bits
        return CrcParameters(bits, poly, init, bool(given[5]), xorout) if is_valid else None


def hash_and_size(name: str) -> tuple[str, int] | None:
    """For a name such as "sha256-32": the hash, and how many of its bytes are kept."""
    if not (given := _HASH_NAME.fullmatch(name)):
        return None
    size, odd_bits = divmod(int(given[2]), 8) if given[2] else (HASH_SIZES[given[1]], 0)
    return (given[1], size) if size <= HASH_SIZES[given[1]] and not odd_bits else None


@lru_cache(maxsize=512)
def checksum_named(name: str) -> Algorithm:
    """Raises KeyError for a name that is unknown."""
    if crc := CrcParameters.named(name):
        bits, poly, init, reflected, xorout = crc
        model = anycrc.CRC(width=bits, poly=poly, init=init, refin=reflected, refout=reflected, xorout=xorout)
        return Algorithm(bits // 8, model.calc)
    if hashed := hash_and_size(name):
        return Algorithm(hashed[1], unkeyed_hash(*hashed))
    return SUMS.get(name) or PACKET_SUMS[name]


def is_checksum(name: str) -> bool:
    return name in CHECKSUM_NAMES or bool(CrcParameters.named(name) or hash_and_size(name))


def describe_checksum(name: str) -> str:
    if hashed := hash_and_size(name):
        label = hashed[0].upper().replace("SHA", "SHA-").replace("DOUBLE-", "double ")
        return label if hashed[1] == HASH_SIZES[hashed[0]] else f"first {8 * hashed[1]} bits of the {label}"
    if not name.startswith("crc"):
        return f"{name} checksum"
    model, *parameters = name[3:].split(":")
    return f"CRC-{model.upper()}" + (f" ({', '.join(parameters).replace('=', ' ')})" if parameters else "")


@lru_cache(maxsize=64)
def checksums_of_width(width: int) -> dict[str, Algorithm]:
    """Those that inference tries for a field of so many bytes, likelier ones first."""
    hashes = (name if size == width else f"{name}-{8 * width}" for name, size in HASH_SIZES.items() if size >= width)
    names = [
        *(name for name, algorithm in SUMS.items() if algorithm.width == width),
        *(name for name, model in _CATALOGUE.items() if model.width == 8 * width and name != _ZLIB_CRC),
        *(name for name in hashes if not name.startswith(("sha224-", "sha384-"))),
    ]
    order = {name: at for at, name in enumerate(COMMON_CHECKSUMS)}
    return {name: checksum_named(name) for name in sorted(names, key=lambda name: order.get(name, len(order)))}
