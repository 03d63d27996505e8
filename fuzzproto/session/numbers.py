"""The ways in which protocols write a number. Standalone scripts embed this file."""

import re
from dataclasses import dataclass
from typing import Literal, cast

Form = Literal["be", "le", "varint", "ber", "decimal", "hex", "HEX", "comma"]

NAMES = "u8, u16be, u16le, u24be, u24le, u32be, u32le, u64be, u64le, varint, ber, decimal, hex, HEX or comma"
_FIXED_NAME = re.compile(r"u(16|24|32|40|48|56|64)(be|le)")
_VARIABLE_NAME = re.compile(r"(varint|ber|decimal|hex|HEX|comma)(?::([1-9][0-9]?))?")
_DECIMAL_DIGITS = re.compile(rb"[0-9]{1,40}")
_HEX_DIGITS = re.compile(rb"[0-9a-fA-F]{1,40}")
_TWO_BYTES = re.compile(rb"([0-9]{1,3}),([0-9]{1,3})")
_TEXT_FORMATS = {"decimal": b"%0*d", "hex": b"%0*x", "HEX": b"%0*X"}


@dataclass(frozen=True, slots=True)
class Codec:
    """Reads and writes numbers in one form.

    `width` is the exact size of a `be` or `le` number, and the least size of the others.
    Padded text is read as exactly `width` digits, since what follows may start with a digit too.
    `comma` is a high and a low byte in decimal, as in "4,1" for 1025.
    """

    form: Form
    width: int = 1

    @staticmethod
    def named(name: str) -> "Codec | None":
        if name == "u8":
            return U8
        if fixed := _FIXED_NAME.fullmatch(name):
            return Codec(cast(Form, fixed[2]), int(fixed[1]) // 8)
        if variable := _VARIABLE_NAME.fullmatch(name):
            return Codec(cast(Form, variable[1]), int(variable[2] or 1))
        return None

    @property
    def name(self) -> str:
        if self.is_fixed:
            return "u8" if self.width == 1 else f"u{self.width * 8}{self.form}"
        return self.form if self.width == 1 else f"{self.form}:{self.width}"

    @property
    def is_fixed(self) -> bool:
        return self.form in ("be", "le")

    @property
    def is_text(self) -> bool:
        return self.form in _TEXT_FORMATS or self.form == "comma"

    @property
    def largest(self) -> int | None:
        return (1 << 8 * self.width) - 1 if self.is_fixed else None

    def encode(self, value: int) -> bytes:
        """A value that does not fit wraps around, as it would in C."""
        form = self.form
        if form == "be" or form == "le":
            return (value % (1 << 8 * self.width)).to_bytes(self.width, "big" if form == "be" else "little")
        if form in _TEXT_FORMATS:
            return _TEXT_FORMATS[form] % (self.width, value)
        if form == "comma":
            return b"%d,%d" % divmod(value, 256)
        if value < 0:
            value %= 1 << 64
        if form == "varint":
            size = max(self.width, -(-value.bit_length() // 7))
            return bytes((value >> 7 * at & 0x7F) | (0x80 if at < size - 1 else 0) for at in range(size))
        if value < 0x80 and self.width == 1:
            return bytes([value])
        size = max(self.width - 1, -(-value.bit_length() // 8))
        return bytes([0x80 | size]) + value.to_bytes(size, "big")

    def decode(self, data: bytes, at: int = 0) -> tuple[int, int] | None:
        """Returns the number at an offset and the offset after it, or None if no whole number is there."""
        form = self.form
        if form == "be" or form == "le":
            end = at + self.width
            return (
                (int.from_bytes(data[at:end], "big" if form == "be" else "little"), end) if end <= len(data) else None
            )
        if form in _TEXT_FORMATS:
            digits = (_DECIMAL_DIGITS if form == "decimal" else _HEX_DIGITS).match(
                data, at, at + self.width if self.width > 1 else len(data)
            )
            whole = digits and len(digits[0]) >= self.width
            return (int(digits[0], 10 if form == "decimal" else 16), digits.end()) if digits and whole else None
        if form == "comma":
            pair = _TWO_BYTES.match(data, at)
            return (int(pair[1]) * 256 + int(pair[2]), pair.end()) if pair else None
        if form == "varint":
            value = 0
            for index, byte in enumerate(data[at : at + 10]):
                value |= (byte & 0x7F) << 7 * index
                if byte < 0x80:
                    return value, at + index + 1
            return None
        if at >= len(data):
            return None
        if data[at] < 0x80:
            return data[at], at + 1
        size = data[at] & 0x7F
        return Codec("be", size).decode(data, at + 1) if 0 < size <= 8 else None

    def shifted(self, data: bytes, delta: int) -> bytes:
        """Adds `delta` to the number in `data`. Bytes that hold no number are returned unchanged."""
        decoded = self.decode(data)
        return self.encode(decoded[0] + delta) if decoded else data

    def matching(self, written: bytes, value: int) -> "Codec":
        """The codec that keeps the padding with which `value` was written."""
        return self if self.encode(value) == written else Codec(self.form, len(written))


U8 = Codec("be")
DECIMAL = Codec("decimal")
