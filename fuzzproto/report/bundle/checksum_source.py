"""The source code with which a standalone script computes a checksum."""

from fuzzproto.session.checksums import CrcParameters, hash_and_size
from fuzzproto.session.stdlib_checksums import SUMS


def checksum_source(name: str) -> str:
    """An expression for the function. It needs only what `stdlib_checksums` defines."""
    if crc := CrcParameters.named(name):
        return f"crc({crc.bits}, {crc.poly:#x}, {crc.init:#x}, {crc.reflected}, {crc.xorout:#x})"
    if hashed := hash_and_size(name):
        return f"unkeyed_hash{hashed!r}"
    return f"{'SUMS' if name in SUMS else 'PACKET_SUMS'}[{name!r}].compute"
