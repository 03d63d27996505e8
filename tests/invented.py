"""Invents protocols: each has a writer and a strict parser that share nothing with fuzzproto."""

import binascii
import re
import zlib
from functools import reduce
from random import Random

WORDS = [
    "alice",
    "boiler",
    "kitchen",
    "pump",
    "report",
    "status",
    "sensor",
    "window",
    "garden",
    "delta",
    "monday",
    "orange",
]


class Refused(Exception):
    pass


def need(condition):
    if not condition:
        raise Refused


def reflected_crc(width, polynomial, start):
    def compute(data):
        value = start
        for byte in data:
            value ^= byte
            for _ in range(8):
                value = value >> 1 ^ polynomial * (value & 1)
        return value

    return width, compute


def internet(data):
    total = sum(int.from_bytes(data[at : at + 2].ljust(2, b"\0")) for at in range(0, len(data), 2))
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return total ^ 0xFFFF


CHECKSUMS = [
    (4, zlib.crc32),
    (4, zlib.adler32),
    (2, lambda data: binascii.crc_hqx(data, 0xFFFF)),
    reflected_crc(2, 0xA001, 0xFFFF),
    reflected_crc(1, 0x8C, 0),
    (2, internet),
    (1, lambda data: sum(data) % 256),
    (1, lambda data: reduce(int.__xor__, data, 0)),
]


class Number:
    """A way to write a length: a width in bytes, or varint, ber, decimal or hex."""

    def __init__(self, form, order):
        self.form, self.order = form, order

    def write(self, value):
        if self.form == "varint":
            return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + self.write(value >> 7)
        if self.form == "ber":
            return (
                bytes([value])
                if value < 128
                else b"\x81" + bytes([value])
                if value < 256
                else b"\x82" + value.to_bytes(2)
            )
        if self.form in ("decimal", "hex"):
            return b"%d:" % value if self.form == "decimal" else b"%04x" % value
        return value.to_bytes(self.form, self.order)

    def read(self, data):
        """Returns the value and the bytes after it."""
        if self.form in ("decimal", "hex"):
            match = re.match(rb"([0-9]+):" if self.form == "decimal" else rb"([0-9a-f]{4})", data)
            need(match)
            return int(match[1], 10 if self.form == "decimal" else 16), data[match.end() :]
        first, rest = take(data, self.form if isinstance(self.form, int) else 1)
        value = int.from_bytes(first, self.order)
        if self.form == "varint" and value >= 128:
            high, rest = self.read(rest)
            return value - 128 + (high << 7), rest
        if self.form == "ber" and value >= 128:
            digits, rest = take(rest, value - 128)
            return int.from_bytes(digits), rest
        return value, rest


def take(data, size):
    need(0 <= size <= len(data))
    return data[:size], data[size:]


class Protocol:
    """A frame is: magic, type, length, [sequence] [ticket] fields [checksum]. The first reply issues the ticket."""

    def __init__(self, seed):
        self.random = pick = Random(seed)
        self.order = pick.choice(["big", "big", "little"])
        self.magic = pick.randbytes(pick.choice([0, 0, 1, 2, 4]))
        self.length = Number(pick.choice([1, 2, 2, 3, 4, 4, 8, "varint", "ber", "decimal", "hex"]), self.order)
        self.counts_header = isinstance(self.length.form, int) and pick.random() < 0.35
        self.counts_trailer = pick.random() < 0.4
        self.checksum = pick.choice([None] * 4 + CHECKSUMS)
        self.checks_header = pick.random() < 0.7
        self.ticket_size = pick.choice([0, 0, 4, 8, 16])
        self.ticket_is_text = pick.random() < 0.3
        self.sequence_size = pick.choice([0, 0, 0, 1, 2, 4])
        self.inner = Number(pick.choice([1, 1, 2, 2, 4]), self.order)
        self.body = pick.choice(["rest", "strings", "tlv", "counted", "nested"])
        self.types = pick.sample(range(1, 128), 5)

    def ticket(self):
        raw = self.random.randbytes(self.ticket_size)
        return raw.hex().encode() if self.ticket_is_text else raw

    def values(self):
        pick = self.random
        texts = ["-".join(pick.sample(WORDS, pick.randint(1, 3))).encode() for _ in range(3)]
        values = [text if pick.random() < 0.75 else pick.randbytes(pick.randint(4, 20)) for text in texts]
        return values[: 1 if self.body == "rest" else pick.randint(1, 3)]

    def fields(self, values):
        if self.body == "rest":
            return values[0]
        tags = [b"" if self.body == "strings" else bytes([number + 1]) for number in range(len(values))]
        chain = b"".join(tag + self.inner.write(len(value)) + value for tag, value in zip(tags, values, strict=True))
        prefix = {"counted": bytes([len(values)]), "nested": b"\x70" + self.inner.write(len(chain))}
        return prefix.get(self.body, b"") + chain

    def frame(self, kind, payload):
        width, compute = self.checksum or (0, None)
        head = self.magic + bytes([kind])
        counted = (
            len(payload) + width * self.counts_trailer + (len(head) + self.length.form if self.counts_header else 0)
        )
        head += self.length.write(counted)
        return (
            head
            + payload
            + (compute(head * self.checks_header + payload).to_bytes(width, self.order) if width else b"")
        )

    def request(self, number, ticket, values):
        sequence = (number + 1).to_bytes(self.sequence_size, self.order) if self.sequence_size else b""
        return self.frame(self.types[number], sequence + ticket * (number > 0) + self.fields(values))

    def reply(self, number, ticket):
        return self.frame(self.types[number] | 0x80, b"\x01" + ticket if number == 0 else self.fields([b"done"]))

    def parse(self, data, number, ticket):
        """Returns the values of request `number`, or raises Refused."""
        width, compute = self.checksum or (0, None)
        need(data.startswith(self.magic + bytes([self.types[number]])))
        counted, rest = self.length.read(data[len(self.magic) + 1 :])
        head = data[: len(data) - len(rest)]
        payload, trailer = take(rest, counted - width * self.counts_trailer - len(head) * self.counts_header)
        need(trailer == (compute(head * self.checks_header + payload).to_bytes(width, self.order) if width else b""))
        sequence, payload = take(payload, self.sequence_size)
        need(not sequence or int.from_bytes(sequence, self.order) == number + 1)
        need(payload.startswith(ticket * (number > 0)))
        return self.parse_fields(payload[len(ticket) * (number > 0) :])

    def parse_fields(self, data):
        if self.body == "rest":
            return [data]
        if self.body in ("counted", "nested"):
            first, data = take(data, 1)
        if self.body == "nested":
            size, data = self.inner.read(data)
            need(first == b"\x70" and size == len(data))
        values = []
        while data:
            tag, data = take(data, self.body != "strings")
            need(tag in (b"", bytes([len(values) + 1])))
            size, data = self.inner.read(data)
            value, data = take(data, size)
            values.append(value)
        need(self.body != "counted" or first[0] == len(values))
        return values
