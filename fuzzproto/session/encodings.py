"""The encodings that a group can have, by name."""

import re
from functools import cache
from typing import NamedTuple

from fuzzproto.session.checksums import checksum_named
from fuzzproto.session.cobs_encoding import cobs_encoding
from fuzzproto.session.numbers import Codec
from fuzzproto.session.stdlib_encodings import ENCODINGS, Encoding, bit_fields, block_checksums

_NAMES = ", ".join([*ENCODINGS, "cobs", "'blocks 16 crc16-dnp u16le'", "or 'bits 1 3 4'"])
_BLOCKS = re.compile(r"blocks +([1-9][0-9]{0,5}) +(\S+) +(\S+)")
_BITS = re.compile(r"bits(-le)?((?: +[1-9][0-9]?){1,64})")
_FRAME_CONTENTS = {"hdlc": rb"[^\x7e]*", "slip": rb"[^\xc0]*", "cobs": rb"[^\0]*", "dle": rb"(?:[^\x10]|\x10\x10)*"}


class BlockLayout(NamedTuple):
    size: int
    algorithm: str
    codec: Codec

    @property
    def name(self) -> str:
        return f"blocks {self.size} {self.algorithm} {self.codec.name}"

    @staticmethod
    def named(name: str) -> "BlockLayout | None":
        blocks = _BLOCKS.fullmatch(name)
        codec = Codec.named(blocks[3]) if blocks else None
        return BlockLayout(int(blocks[1]), blocks[2], codec) if blocks and codec and codec.is_fixed else None


class BitLayout(NamedTuple):
    widths: tuple[int, ...]  # from the highest bits down
    order: str = "be"

    @property
    def name(self) -> str:
        return " ".join(["bits-le" if self.order == "le" else "bits", *map(str, self.widths)])

    @property
    def codecs(self) -> list[Codec]:
        """Of the fields in their plain form."""
        return [Codec("be", -(-width // 8), (1 << width) - 1 if width % 8 else 0) for width in self.widths]

    @staticmethod
    def named(name: str) -> "BitLayout | None":
        bits = _BITS.fullmatch(name)
        widths = tuple(map(int, bits[2].split())) if bits else ()
        return BitLayout(widths, "le" if bits[1] else "be") if bits and sum(widths) % 8 == 0 else None


@cache
def encoding_named(name: str) -> Encoding:
    """Raises KeyError for a name that is unknown."""
    if blocks := BlockLayout.named(name):
        return block_checksums(blocks.size, checksum_named(blocks.algorithm).compute, blocks.codec)
    if bits := BitLayout.named(name):
        return bit_fields(bits.widths, bits.order)
    return cobs_encoding() if name == "cobs" else ENCODINGS[name]


def problem_with(name: str) -> str:
    """Why this names no encoding, or nothing if it does."""
    try:
        encoding_named(name)
    except KeyError:
        if _BITS.fullmatch(name):
            return "the widths of the bit fields must add up to whole bytes"
        if blocks := BlockLayout.named(name):
            return f"unknown checksum '{blocks.algorithm[:60]}'"
        return f"unknown encoding '{name[:60]}'; use {_NAMES}"
    return ""


def family_of(name: str) -> str:
    """The name without its variant or parameters."""
    return re.split(r"url|[- ]", name.lower())[0]


def frame_content(name: str) -> bytes | None:
    """For byte stuffing, a pattern that matches up to the end of a frame."""
    return _FRAME_CONTENTS.get(family_of(name))


def decoded(name: str, data: bytes) -> bytes | None:
    try:
        return encoding_named(name).decode(data)
    except ValueError:
        return None
