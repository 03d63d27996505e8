"""The ways in which protocols write a number. Standalone scripts embed this file."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, cast

Form = (
    Literal["be", "le", "bcd", "varint", "ber", "ber-int", "quic", "lenenc", "coap", "decimal", "hex", "HEX", "comma"]
    | Literal["cbor", "cbor-bytes", "cbor-text", "cbor-array", "cbor-map"]
    | Literal["msgpack", "msgpack-signed", "msgpack-str", "msgpack-bin", "msgpack-ext", "msgpack-array", "msgpack-map"]
)
Decoded = tuple[int, int] | None  # a number and the offset after it

NAMES = (
    "u8, u16be, u16le, u24be, u24le, u32be, u32le, u64be, u64le, bits:01xxxxxx, "
    "bcd, varint, ber, ber-int, cbor, cbor-text, msgpack, msgpack-str, quic, lenenc, coap, decimal, hex, HEX or comma"
)
_FIXED_NAME = re.compile(r"u([1-9][0-9]{1,2})(be|le)")
_BITS_NAME = re.compile(r"bits(-le)?:([01]*x+[01]*)")
_FORM_NAME = re.compile(r"([A-Za-z-]+)(?::([0-9]{1,5}))?")
_DECIMAL_DIGITS = re.compile(rb"[0-9]{1,40}")
_HEX_DIGITS = re.compile(rb"[0-9a-fA-F]{1,128}")
_TWO_BYTES = re.compile(rb"([0-9]{1,3}),([0-9]{1,3})")
_TEXT_FORMATS = {"decimal": b"%0*d", "hex": b"%0*x", "HEX": b"%0*X"}
_WIDEST = 128


@dataclass(frozen=True, slots=True)
class Codec:
    """Reads and writes numbers in one form.

    `width` is the exact size of a `be`, `le` or `bcd` number, and the least size of the others.
    Padded text is read as exactly `width` digits, since what follows may start with a digit too.
    """

    form: Form
    width: int = 1
    mask: int = 0  # the adjacent bits of a `be` or `le` field that hold the number, if not all do
    rest: int = 0  # what shares the field with the number: the other bits, or the delta of a CoAP option

    def __repr__(self) -> str:
        shared = f", mask={self.mask:#x}, rest={self.rest:#x}" if self.mask or self.rest else ""
        return f"Codec(form={self.form!r}, width={self.width}{shared})"

    @staticmethod
    def named(name: str) -> "Codec | None":
        if name == "u8":
            return U8
        if (fixed := _FIXED_NAME.fullmatch(name)) and int(fixed[1]) % 8 == 0:
            return Codec(cast(Form, fixed[2]), int(fixed[1]) // 8)
        if (bits := _BITS_NAME.fullmatch(name)) and len(bits[2]) % 8 == 0:
            mask, rest = (int(bits[2].translate(table), 2) for table in ({49: "0", 120: "1"}, {120: "0"}))
            return Codec("le" if bits[1] else "be", len(bits[2]) // 8, mask, rest)
        if not (named := _FORM_NAME.fullmatch(name)) or named[1] not in _FORMS:
            return None
        form = cast(Form, named[1])
        if form == "coap":
            return Codec(form, rest=int(named[2] or 0))
        return Codec(form, int(named[2] or 1)) if 0 < int(named[2] or 1) <= _WIDEST else None

    @property
    def name(self) -> str:
        if self.mask:
            places = reversed(range(8 * self.width))
            pattern = "".join("x" if self.mask >> at & 1 else str(self.rest >> at & 1) for at in places)
            return f"bits{'-le' if self.form == 'le' else ''}:{pattern}"
        if self.is_fixed:
            return "u8" if self.width == 1 else f"u{self.width * 8}{self.form}"
        if self.form == "coap":
            return f"coap:{self.rest}"
        return self.form if self.width == 1 else f"{self.form}:{self.width}"

    @property
    def is_fixed(self) -> bool:
        return self.form in ("be", "le")

    @property
    def is_text(self) -> bool:
        return self.form in _TEXT_FORMATS or self.form == "comma"

    @property
    def largest(self) -> int | None:
        if self.is_fixed:
            return self.mask // (self.mask & -self.mask) if self.mask else (1 << 8 * self.width) - 1
        return int("99" * self.width) if self.form == "bcd" else _FORMS[self.form].largest

    @property
    def least(self) -> int:
        return 0 if self.is_fixed else _FORMS[self.form].least

    def encode(self, value: int) -> bytes:
        """A value that does not fit wraps around, as it would in C."""
        form, mask = self.form, self.mask
        if form == "be" or form == "le":
            value = value * (mask & -mask) & mask | self.rest if mask else value % (1 << 8 * self.width)
            return value.to_bytes(self.width, "big" if form == "be" else "little")
        return _FORMS[form].write(self, value)

    def decode(self, data: bytes, at: int = 0) -> Decoded:
        """Returns the number at an offset and the offset after it, or None if no whole number is there."""
        form, mask = self.form, self.mask
        if form == "be" or form == "le":
            if (end := at + self.width) > len(data):
                return None
            value = int.from_bytes(data[at:end], "big" if form == "be" else "little")
            return ((value & mask) // (mask & -mask) if mask else value), end
        return _FORMS[form].read(self, data, at) if at < len(data) else None

    def shifted(self, data: bytes, delta: int) -> bytes:
        """Adds `delta` to the number in `data`. Bytes that hold no number are returned unchanged."""
        decoded = self.decode(data)
        return self.encode(decoded[0] + delta) if decoded else data

    def matching(self, written: bytes, value: int) -> "Codec":
        """The codec that keeps the padding with which `value` was written, or whatever shares its field."""
        if self.encode(value) == written:
            return self
        if self.mask:
            return replace(self, rest=int.from_bytes(written, "big" if self.form == "be" else "little") & ~self.mask)
        if self.form == "coap":
            return replace(self, rest=(_coap_nibble(written[0] >> 4, written, 1) or (0,))[0])
        return replace(self, width=len(written))


class _NumberForm(NamedTuple):
    write: Callable[[Codec, int], bytes]
    read: Callable[[Codec, bytes, int], Decoded]
    largest: int | None = None
    least: int = 0


def _write_digits(codec: Codec, value: int) -> bytes:
    return _TEXT_FORMATS[codec.form] % (codec.width, value)


def _read_digits(codec: Codec, data: bytes, at: int) -> Decoded:
    pattern, base = (_DECIMAL_DIGITS, 10) if codec.form == "decimal" else (_HEX_DIGITS, 16)
    digits = pattern.match(data, at, at + codec.width if codec.width > 1 else len(data))
    return (int(digits[0], base), digits.end()) if digits and len(digits[0]) >= codec.width else None


def _write_comma(codec: Codec, value: int) -> bytes:
    """A high and a low byte in decimal, as in "4,1" for 1025."""
    return b"%d,%d" % divmod(value, 256)


def _read_comma(codec: Codec, data: bytes, at: int) -> Decoded:
    pair = _TWO_BYTES.match(data, at)
    return (int(pair[1]) * 256 + int(pair[2]), pair.end()) if pair else None


def _write_bcd(codec: Codec, value: int) -> bytes:
    return bytes.fromhex(f"{value % 100**codec.width:0{2 * codec.width}}")


def _read_bcd(codec: Codec, data: bytes, at: int) -> Decoded:
    digits = data[at : at + codec.width].hex()
    return (int(digits), at + codec.width) if digits.isdecimal() and len(digits) == 2 * codec.width else None


def _write_varint(codec: Codec, value: int) -> bytes:
    if 0 <= value < 0x80 and codec.width == 1:  # the commonest case, without the loop
        return bytes((value,))
    value = value % (1 << 64) if value < 0 else value
    size = max(codec.width, -(-value.bit_length() // 7))
    return bytes((value >> 7 * at & 0x7F) | (0x80 if at < size - 1 else 0) for at in range(size))


def _read_varint(codec: Codec, data: bytes, at: int) -> Decoded:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    return None


def _write_ber(codec: Codec, value: int) -> bytes:
    value = value % (1 << 64) if value < 0 else value
    if value < 0x80 and codec.width == 1:
        return bytes([value])
    size = max(codec.width - 1, -(-value.bit_length() // 8))
    return bytes([0x80 | size]) + value.to_bytes(size, "big")


def _read_ber(codec: Codec, data: bytes, at: int) -> Decoded:
    if data[at] < 0x80:
        return data[at], at + 1
    size = data[at] & 0x7F
    return Codec("be", size).decode(data, at + 1) if 0 < size <= 8 else None


def _write_ber_integer(codec: Codec, value: int) -> bytes:
    size = (value if value >= 0 else ~value).bit_length() // 8 + 1
    return value.to_bytes(max(codec.width, size), "big", signed=True)


def _read_ber_integer(codec: Codec, data: bytes, at: int) -> Decoded:
    """Its size is in a length of its own, so it takes all the bytes."""
    return int.from_bytes(data[at:], "big", signed=True), len(data)


def _write_quic(codec: Codec, value: int) -> bytes:
    """RFC 9000, section 16: the first two bits give the size."""
    value %= 1 << 62
    power = next((power for power in range(3) if 1 << power >= codec.width and not value >> (8 << power) - 2), 3)
    return (power << (8 << power) - 2 | value).to_bytes(1 << power, "big")


def _read_quic(codec: Codec, data: bytes, at: int) -> Decoded:
    size = 1 << (data[at] >> 6)
    return Codec("be", size, (1 << 8 * size - 2) - 1).decode(data, at)


_LENENC_SIZES = {0xFC: 2, 0xFD: 3, 0xFE: 8}


def _write_lenenc(codec: Codec, value: int) -> bytes:
    """MySQL's length-encoded integer."""
    value %= 1 << 64
    if value < 0xFB and codec.width == 1:
        return bytes([value])
    fitting = (mark for mark, size in _LENENC_SIZES.items() if size + 1 >= codec.width and not value >> 8 * size)
    mark = next(fitting, 0xFE)
    return bytes([mark]) + value.to_bytes(_LENENC_SIZES[mark], "little")


def _read_lenenc(codec: Codec, data: bytes, at: int) -> Decoded:
    if data[at] in _LENENC_SIZES:
        return Codec("le", _LENENC_SIZES[data[at]]).decode(data, at + 1)
    return (data[at], at + 1) if data[at] < 0xFB else None


_LARGEST_COAP = 269 + 0xFFFF


def _write_coap(codec: Codec, value: int) -> bytes:
    """RFC 7252, section 3.1: a nibble for the option's delta, one for its length, and then their extensions."""
    nibbles, extensions = 0, b""
    for number in (codec.rest % (_LARGEST_COAP + 1), value % (_LARGEST_COAP + 1)):
        nibbles = nibbles << 4 | (number if number < 13 else 13 if number < 269 else 14)
        if number >= 13:
            extensions += bytes([number - 13]) if number < 269 else (number - 269).to_bytes(2, "big")
    return bytes([nibbles]) + extensions


def _read_coap(codec: Codec, data: bytes, at: int) -> Decoded:
    delta = _coap_nibble(data[at] >> 4, data, at + 1)
    return delta and _coap_nibble(data[at] & 0xF, data, delta[1])


def _coap_nibble(nibble: int, data: bytes, at: int) -> Decoded:
    if nibble < 13:
        return nibble, at
    extension = Codec("be", nibble - 12).decode(data, at) if nibble < 15 else None
    return extension and (extension[0] + (13 if nibble == 13 else 269), extension[1])


class _Head(NamedTuple):
    """One way to write a number behind a type: as `size` bytes after `mark`, or else added to `mark` itself."""

    mark: int
    size: int
    values: range  # if they count down, the bytes hold their complement


def _heads(mark: int, sizes: tuple[int, ...], signed: bool = False) -> list[_Head]:
    """Consecutive marks for numbers of these sizes."""
    limits = [(size, 1 << 8 * size - signed) for size in sizes]
    return [_Head(mark + at, size, range(-top * signed, top)) for at, (size, top) in enumerate(limits)]


def _cbor_heads(major_type: int) -> list[_Head]:
    """RFC 8949, section 3. Type 1 counts down from -1."""
    heads = [_Head(major_type << 5, 0, range(24)), *_heads(major_type << 5 | 24, (1, 2, 4, 8))]
    return [head._replace(values=range(-1, ~head.values.stop, -1)) for head in heads] if major_type == 1 else heads


def _headed_form(*heads: _Head) -> _NumberForm:
    """A number is written with the first head that holds it, so the shortest must come first."""
    least = min(min(head.values[0], head.values[-1]) for head in heads)
    largest = max(head.values[-1] for head in heads)
    by_mark = {head.mark + at: head for head in heads for at in range(1 if head.size else len(head.values))}

    def write(codec: Codec, value: int) -> bytes:
        value = value if least <= value <= largest else value % (largest + 1)
        fitting = [head for head in heads if value in head.values]
        mark, size, values = next((head for head in fitting if head.size + 1 >= codec.width), fitting[-1])
        if not size:
            return bytes([mark + values.index(value)])
        return bytes([mark]) + (value % (1 << 8 * size) if values.step > 0 else ~value).to_bytes(size, "big")

    def read(codec: Codec, data: bytes, at: int) -> Decoded:
        head = by_mark.get(data[at])
        if not head or (end := at + 1 + head.size) > len(data):
            return None
        if not head.size:
            return head.values[data[at] - head.mark], end
        if head.values.step < 0:
            return ~int.from_bytes(data[at + 1 : end], "big"), end
        return int.from_bytes(data[at + 1 : end], "big", signed=head.values.start < 0), end

    return _NumberForm(write, read, largest, least)


_MSGPACK_SMALL = _Head(0, 0, range(128)), _Head(0xE0, 0, range(-32, 0))
_MSGPACK_SIGNED = _heads(0xD0, (1, 2, 4, 8), signed=True)
_MSGPACK_FIXED_EXT = [_Head(0xD4 + power, 0, range(1 << power, (1 << power) + 1)) for power in range(5)]

_FORMS = {
    **dict.fromkeys(_TEXT_FORMATS, _NumberForm(_write_digits, _read_digits)),
    "comma": _NumberForm(_write_comma, _read_comma),
    "bcd": _NumberForm(_write_bcd, _read_bcd),
    "varint": _NumberForm(_write_varint, _read_varint),
    "ber": _NumberForm(_write_ber, _read_ber),
    "quic": _NumberForm(_write_quic, _read_quic),
    "lenenc": _NumberForm(_write_lenenc, _read_lenenc),
    "coap": _NumberForm(_write_coap, _read_coap, _LARGEST_COAP),
    "ber-int": _NumberForm(_write_ber_integer, _read_ber_integer, least=-(2**71)),
    "cbor": _headed_form(*_cbor_heads(0), *_cbor_heads(1)),
    "cbor-bytes": _headed_form(*_cbor_heads(2)),
    "cbor-text": _headed_form(*_cbor_heads(3)),
    "cbor-array": _headed_form(*_cbor_heads(4)),
    "cbor-map": _headed_form(*_cbor_heads(5)),
    "msgpack": _headed_form(*_MSGPACK_SMALL, *_heads(0xCC, (1, 2, 4, 8)), *_MSGPACK_SIGNED),
    "msgpack-signed": _headed_form(*_MSGPACK_SIGNED),
    "msgpack-str": _headed_form(_Head(0xA0, 0, range(32)), *_heads(0xD9, (1, 2, 4))),
    "msgpack-bin": _headed_form(*_heads(0xC4, (1, 2, 4))),
    "msgpack-ext": _headed_form(*_MSGPACK_FIXED_EXT, *_heads(0xC7, (1, 2, 4))),
    "msgpack-array": _headed_form(_Head(0x90, 0, range(16)), *_heads(0xDC, (2, 4))),
    "msgpack-map": _headed_form(_Head(0x80, 0, range(16)), *_heads(0xDE, (2, 4))),
}
U8 = Codec("be")
DECIMAL = Codec("decimal")
