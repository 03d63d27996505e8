"""Checksums, CRCs and hashes."""

import binascii
import zlib
from collections import namedtuple
from functools import cached_property, reduce

from invented.features import among

Checksum = namedtuple("Checksum", "name width compute")  # `compute` returns the bytes to send


def reflect(value, bits):
    return int(f"{value:0{bits}b}"[::-1], 2)


class Crc:
    def __init__(self, bits, polynomial, start, is_reflected, final):
        self.bits, self.polynomial, self.start = bits, polynomial, start
        self.is_reflected, self.final = is_reflected, final

    @cached_property
    def table(self):
        polynomial, table = reflect(self.polynomial, self.bits), []
        for value in range(256):
            for _ in range(8):
                value = value >> 1 ^ polynomial * (value & 1)
            table.append(value)
        return table

    def __call__(self, data):
        # The register is always reflected, so it is the other kind of CRC whose input and output are turned round.
        value, table = reflect(self.start, self.bits), self.table
        for byte in data if self.is_reflected else data.translate(REFLECTED_BYTES):
            value = value >> 8 ^ table[(value ^ byte) & 0xFF]
        return (value if self.is_reflected else reflect(value, self.bits)) ^ self.final


REFLECTED_BYTES = bytes(reflect(byte, 8) for byte in range(256))
CATALOGUE = {
    "CRC8-AUTOSAR": Crc(8, 0x2F, 0xFF, False, 0xFF),
    "CRC8-DVB-S2": Crc(8, 0xD5, 0, False, 0),
    "CRC8-SAE-J1850": Crc(8, 0x1D, 0xFF, False, 0xFF),
    "CRC16-DNP": Crc(16, 0x3D65, 0, True, 0xFFFF),
    "CRC16-EN-13757": Crc(16, 0x3D65, 0, False, 0xFFFF),
    "CRC16-IBM-SDLC": Crc(16, 0x1021, 0xFFFF, True, 0xFFFF),
    "CRC16-PROFIBUS": Crc(16, 0x1DCF, 0xFFFF, False, 0xFFFF),
    "CRC16-T10-DIF": Crc(16, 0x8BB7, 0, False, 0),
    "CRC16-USB": Crc(16, 0x8005, 0xFFFF, True, 0xFFFF),
    "CRC24-BLE": Crc(24, 0x00065B, 0x555555, True, 0),
    "CRC24-OPENPGP": Crc(24, 0x864CFB, 0xB704CE, False, 0),
    "CRC32-AUTOSAR": Crc(32, 0xF4ACFB13, 2**32 - 1, True, 2**32 - 1),
    "CRC32-ISCSI": Crc(32, 0x1EDC6F41, 2**32 - 1, True, 2**32 - 1),
    "CRC32-MPEG-2": Crc(32, 0x04C11DB7, 2**32 - 1, False, 0),
    "CRC64-XZ": Crc(64, 0x42F0E1EBA9EA3693, 2**64 - 1, True, 2**64 - 1),
}


def words(data, width, order):
    return (int.from_bytes(data[at : at + width].ljust(width, b"\0"), order) for at in range(0, len(data), width))


def internet(data):
    total = sum(words(data, 2, "big"))
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return total ^ 0xFFFF


def fletcher(data, width, order):
    low, high, modulus = 0, 0, 256**width - 1
    for word in words(data, width, order):
        low = (low + word) % modulus
        high = (high + low) % modulus
    return high << 8 * width | low


COMMON = [
    ("crc32", 4, zlib.crc32),
    ("adler32", 4, zlib.adler32),
    ("CRC16-IBM-3740", 2, lambda data: binascii.crc_hqx(data, 0xFFFF)),
    ("CRC16-MODBUS", 2, Crc(16, 0x8005, 0xFFFF, True, 0)),
    ("CRC8-MAXIM-DOW", 1, Crc(8, 0x31, 0, True, 0)),
    ("internet", 2, internet),
    ("sum", 1, lambda data: sum(data) % 256),
    ("xor", 1, lambda data: reduce(int.__xor__, data, 0)),
]


def draw_checksum(pick, features, order):
    """Returns None for a protocol that has no checksum."""
    if name := among(features, ("md5", "sha1", "sha256")):
        import hashlib

        whole = hashlib.new(name).digest_size
        width = pick.choice([whole, whole, whole, 4, 8, 12])
        return Checksum(f"{name}[:{width}]", width, lambda data: hashlib.new(name, data).digest()[:width])
    if name := among(features, ("fletcher16", "fletcher32")):
        half = 1 if name == "fletcher16" else 2
        width, compute = 2 * half, lambda data: fletcher(data, half, order)
    elif "catalogued-crc" in features:
        name, compute = pick.choice(list(CATALOGUE.items()))
        width = compute.bits // 8
    elif "random-crc" in features:
        width = pick.choice([1, 2, 2, 4, 4])
        start, final = (pick.choice([0, 256**width - 1, pick.getrandbits(8 * width)]) for _ in range(2))
        compute = Crc(8 * width, pick.randrange(3, 256**width, 2), start, pick.random() < 0.5, final)
        name = f"crc{8 * width}({compute.polynomial:#x},{start:#x},{compute.is_reflected},{final:#x})"
    elif "blocks" in features or pick.random() < 2 / 3:
        name, width, compute = pick.choice(COMMON)
    else:
        return None
    return Checksum(name, width, lambda data: compute(data).to_bytes(width, order))
