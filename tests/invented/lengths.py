"""Ways to write a length. `write` raises OverflowError if there is no room; `read` also returns the bytes after it."""

import re

from invented.strict import need, take


class Fixed:
    def __init__(self, width, order):
        self.width, self.order, self.name = width, order, f"u{8 * width}"

    def write(self, value):
        return value.to_bytes(self.width, self.order)

    def read(self, data):
        field, rest = take(data, self.width)
        return int.from_bytes(field, self.order), rest


class Varint:
    name = "varint"

    def write(self, value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + self.write(value >> 7)

    def read(self, data):
        need(match := re.match(rb"[\x80-\xff]{0,9}[\0-\x7f]", data))
        return sum((byte & 127) << 7 * at for at, byte in enumerate(match[0])), data[match.end() :]


class BerLength:
    name = "ber"

    def write(self, value):
        width = (value.bit_length() + 7) // 8
        return bytes([value]) if value < 128 else bytes([128 + width]) + value.to_bytes(width)

    def read(self, data):
        (first,), rest = take(data, 1)
        need(first != 128 and first <= 132)
        return (first, rest) if first < 128 else Fixed(first - 128, "big").read(rest)


class Decimal:
    name = "decimal"

    def write(self, value):
        return b"%d:" % value

    def read(self, data):
        need(match := re.match(rb"([0-9]{1,9}):", data))
        return int(match[1]), data[match.end() :]


class HexDigits:
    name = "hex"

    def write(self, value):
        return value.to_bytes(2).hex().encode()

    def read(self, data):
        need(re.match(rb"[0-9a-f]{4}", data))
        return int(data[:4], 16), data[4:]


class Bcd:
    name = "bcd"

    def write(self, value):
        return int(str(value), 16).to_bytes(2)

    def read(self, data):
        field, rest = take(data, 2)
        need(field.hex().isdigit())
        return int(field.hex()), rest


class Bits:
    """Shares a word with flags, which stand above or below it."""

    def __init__(self, pick, order):
        width, self.bits = pick.choice([(2, 10), (2, 11), (2, 12), (2, 13), (2, 14), (4, 20), (4, 29), (4, 31)])
        self.word, spare = Fixed(width, order), 8 * width - self.bits
        self.shift = pick.choice([0, 0, spare])
        self.flags = pick.randrange(1, 1 << spare) << (0 if self.shift else self.bits)
        self.name = f"{self.bits}bits<<{self.shift}"

    def write(self, value):
        if value >> self.bits:
            raise OverflowError
        return self.word.write(self.flags | value << self.shift)

    def read(self, data):
        word, rest = self.word.read(data)
        mask = (1 << self.bits) - 1 << self.shift
        need(word & ~mask == self.flags)
        return (word & mask) >> self.shift, rest


class Quic:
    """The top two bits give the width (RFC 9000, section 16)."""

    name = "quic"

    def write(self, value):
        prefix = next(prefix for prefix in range(4) if value < 1 << (8 << prefix) - 2)
        return (prefix << (8 << prefix) - 2 | value).to_bytes(1 << prefix)

    def read(self, data):
        need(data)
        width = 1 << (data[0] >> 6)
        word, rest = Fixed(width, "big").read(data)
        return word % (1 << 8 * width - 2), rest


class Nibble:
    """CoAP's: 13 and 14 announce one and two more bytes. It is the low nibble of an option, and the high one on TCP."""

    name = "coap"

    def __init__(self, other, shift):
        self.other, self.shift = other << 4 - shift, shift

    def write(self, value):
        if value < 13:
            nibble, more = value, b""
        elif value < 269:
            nibble, more = 13, bytes([value - 13])
        else:
            nibble, more = 14, (value - 269).to_bytes(2)
        return bytes([self.other | nibble << self.shift]) + more

    def read(self, data):
        (first,), rest = take(data, 1)
        nibble = first >> self.shift & 15
        need(nibble < 15 and first == self.other | nibble << self.shift)
        more, rest = Fixed(max(nibble - 12, 0), "big").read(rest)
        return more + (269 if nibble == 14 else nibble), rest


class Words:
    """Counts units of several bytes."""

    def __init__(self, number, unit):
        self.number, self.unit, self.name = number, unit, f"{number.name}*{unit}"

    def write(self, value):
        assert value % self.unit == 0
        return self.number.write(value // self.unit)

    def read(self, data):
        count, rest = self.number.read(data)
        return count * self.unit, rest


def plain_length(pick, order):
    fixed = [Fixed(width, order) for width in (1, 2, 2, 3, 4, 4, 8)]
    return pick.choice([*fixed, Varint(), BerLength(), Decimal(), HexDigits()])


def rich_length(pick, name, order):
    return {"bits": Bits(pick, order), "bcd": Bcd(), "quic": Quic(), "coap": Nibble(pick.randint(0, 8), 4)}[name]


def prefixed(length, value):
    return length.write(len(value)) + value


def take_prefixed(length, data):
    size, data = length.read(data)
    return take(data, size)
