"""The encodings of a group that need only the standard library. Standalone scripts embed this file."""

import base64
import binascii
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes

from fuzzproto.session.numbers import Codec

LARGEST_EXPANSION = 4 << 20  # bytes; compressed data that holds more is left as it is
WINDOW_BITS = {"zlib": 15, "gzip": 31, "deflate": -15}


class Encoding(NamedTuple):
    """`encode` takes any bytes. `decode` raises ValueError for bytes that are not in this encoding."""

    encode: Callable[[bytes], bytes]
    decode: Callable[[bytes], bytes]


def _base64(last_digits: bytes, is_padded: bool) -> Encoding:
    return Encoding(
        lambda plain: base64.b64encode(plain, last_digits).rstrip(b"" if is_padded else b"="),
        lambda data: base64.b64decode(data + b"=" * (-len(data) % 4), last_digits, validate=True),
    )


def _percent(space: bytes) -> Encoding:
    return Encoding(
        lambda plain: quote_from_bytes(plain, "").encode().replace(b"%20", space),
        lambda data: unquote_to_bytes(data.replace(space, b" ")),
    )


def _utf16(name: str) -> Encoding:
    """The plain form is UTF-8. A byte that does not belong there becomes a lone surrogate."""
    return Encoding(
        lambda plain: plain.decode("utf-8", "surrogateescape").encode(name, "surrogatepass"),
        lambda data: data.decode(name).encode(),
    )


def expand(data: bytes, window_bits: int, limit: int = LARGEST_EXPANSION) -> tuple[bytes, int]:
    """Returns the content of the compressed stream at the start of the data, and that stream's size."""
    stream = zlib.decompressobj(window_bits)
    try:
        plain = stream.decompress(data, limit + 1)
    except zlib.error as error:
        raise ValueError(error) from None
    if not stream.eof or len(plain) > limit:
        raise ValueError("the compressed data is cut short, or holds too much")
    return plain, len(data) - len(stream.unused_data)


def _compressed(window_bits: int) -> Encoding:
    def encode(plain: bytes) -> bytes:
        stream = zlib.compressobj(wbits=window_bits)
        return stream.compress(plain) + stream.flush()

    return Encoding(encode, lambda data: expand(data, window_bits)[0])


def _stuffed(escapes: Mapping[bytes, bytes]) -> Encoding:
    """The first entry must be the escape byte itself."""
    originals = {escaped: plain for plain, escaped in escapes.items()}
    escape = re.compile(re.escape(next(iter(escapes))) + b".?", re.DOTALL)

    def encode(plain: bytes) -> bytes:
        for special, escaped in escapes.items():
            plain = plain.replace(special, escaped)
        return plain

    def decode(data: bytes) -> bytes:
        plain = escape.sub(lambda found: originals.get(found[0], b""), data)
        if encode(plain) != data:
            raise ValueError("a byte is wrongly escaped")
        return plain

    return Encoding(encode, decode)


def _hdlc(also: bytes) -> Encoding:
    """RFC 1662, section 4.2."""
    return _stuffed({bytes([byte]): bytes([0x7D, byte ^ 0x20]) for byte in b"\x7d\x7e" + also})


def block_checksums(size: int, checksum: Callable[[bytes], int], codec: Codec) -> Encoding:
    """A checksum follows every `size` bytes, and the last block, which may be shorter."""

    def encode(plain: bytes) -> bytes:
        blocks = (plain[at : at + size] for at in range(0, len(plain), size))
        return b"".join(block + codec.encode(checksum(block)) for block in blocks)

    def decode(data: bytes) -> bytes:
        step = size + codec.width
        plain = b"".join(data[at : at + step][: -codec.width] for at in range(0, len(data), step))
        if encode(plain) != data:
            raise ValueError("a block's checksum is wrong")
        return plain

    return Encoding(encode, decode)


def bit_fields(widths: Sequence[int], order: str = "be") -> Encoding:
    """Packs fields of so many bits, the highest first. In the plain form, each fills whole bytes, high byte first."""
    fields = [Codec("be", -(-width // 8), (1 << width) - 1) for width in widths]
    whole = Codec("le" if order == "le" else "be", sum(widths) // 8)

    def encode(plain: bytes) -> bytes:
        packed = at = 0
        for width, field in zip(widths, fields, strict=True):
            value, at = field.decode(plain, at) or (0, len(plain))
            packed = packed << width | value
        return whole.encode(packed) + plain[at:]

    def decode(data: bytes) -> bytes:
        if len(data) != whole.width:
            raise ValueError("the bit fields have another size")
        packed, _ = whole.decode(data) or (0, 0)
        return b"".join(field.encode(packed >> sum(widths[at:])) for at, field in enumerate(fields, 1))

    return Encoding(encode, decode)


ENCODINGS = {
    "base64": _base64(b"+/", True),
    "base64-unpadded": _base64(b"+/", False),
    "base64url": _base64(b"-_", True),
    "base64url-unpadded": _base64(b"-_", False),
    "hex": Encoding(binascii.hexlify, binascii.unhexlify),
    "HEX": Encoding(lambda plain: binascii.hexlify(plain).upper(), binascii.unhexlify),
    "percent": _percent(b"%20"),
    "percent-plus": _percent(b"+"),
    "utf-16le": _utf16("utf-16le"),
    "utf-16be": _utf16("utf-16be"),
    **{name: _compressed(bits) for name, bits in WINDOW_BITS.items()},
    "hdlc": _hdlc(b""),
    "hdlc-xon": _hdlc(b"\x11\x13"),
    "hdlc-control": _hdlc(bytes(range(0x20))),
    "slip": _stuffed({b"\xdb": b"\xdb\xdd", b"\xc0": b"\xdb\xdc"}),  # RFC 1055
    "dle": _stuffed({b"\x10": b"\x10\x10"}),
}
