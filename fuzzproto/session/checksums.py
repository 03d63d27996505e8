"""The checksums that a token can be derived with, by name."""

import anycrc

from fuzzproto.session.stdlib_checksums import PACKET_SUMS, SUMS, Algorithm

# The common ones, by their names in the CRC RevEng catalogue. Likelier ones come first.
_CRCS = (
    "crc32-iscsi crc32-bzip2 crc32-mpeg-2 crc32-jamcrc crc32-cksum "
    "crc16-modbus crc16-ibm-3740 crc16-xmodem crc16-kermit crc16-arc crc16-ibm-sdlc crc16-dnp crc16-usb "
    "crc16-mcrf4xx crc16-maxim-dow crc16-umts crc16-genibus crc16-spi-fujitsu crc16-en-13757 "
    "crc8-smbus crc8-maxim-dow crc8-sae-j1850 crc8-autosar crc8-dvb-s2 crc8-i-432-1 crc8-rohc crc8-cdma2000"
)

INFERRED_CHECKSUMS = SUMS | {
    name: Algorithm(anycrc.models[name.upper()].width // 8, anycrc.Model(name.upper()).calc) for name in _CRCS.split()
}
CHECKSUMS = INFERRED_CHECKSUMS | PACKET_SUMS
VERSION_1_CHECKSUMS = frozenset(INFERRED_CHECKSUMS)  # those that a session file of version 1 may name
NAMES = ", ".join(CHECKSUMS)


def checksum_named(name: str) -> Algorithm:
    """Raises KeyError for a name that is unknown."""
    return CHECKSUMS[name]
