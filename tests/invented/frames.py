"""What surrounds a payload: magic, type, length, padding, checksums and byte stuffing."""

from invented.checksums import draw_checksum
from invented.lengths import Fixed
from invented.strict import after, need, padding, take
from invented.stuffing import draw_stuffing


class Frame:
    """The length does not count the padding to `alignment`, nor the checksums of blocks."""

    def __init__(self, pick, features, order, length, alignment):
        self.magic = pick.randbytes(pick.choice([0, 0, 1, 2, 4]))
        self.length, self.alignment = length, alignment
        self.checksum = draw_checksum(pick, features, order)
        self.checks_header = pick.random() < 0.7
        self.block_size = pick.choice([8, 16, 16, 32]) if "blocks" in features else 0
        self.stuffing = draw_stuffing(pick, features)
        self.also_counted = 0
        if isinstance(length, Fixed) and pick.random() < 0.35:
            self.also_counted += len(self.magic) + 1 + length.width
        if alignment == 1 and not self.block_size and "words" not in features:
            if pick.random() < 0.4:
                self.also_counted += len(self.check(b""))
            if self.stuffing and not {"bits", "bcd", "quic", "coap"} & set(features) and pick.random() < 0.5:
                self.length = None  # the delimiters are enough

    def check(self, data):
        return self.checksum.compute(data) if self.checksum else b""

    def header(self, kind, size):
        return self.magic + bytes([kind]) + (self.length.write(size + self.also_counted) if self.length else b"")

    def checked(self, header, payload):
        payload += padding(len(payload), self.alignment)
        if self.block_size:  # as in DNP3
            blocks = (payload[at : at + self.block_size] for at in range(0, len(payload), self.block_size))
            return b"".join(block + self.check(block) for block in (header, *blocks))
        return header + payload + self.check(header + payload if self.checks_header else payload)

    def stuffed(self, data):
        return self.stuffing.encode(data) if self.stuffing else data

    def write(self, kind, payload):
        return self.stuffed(self.checked(self.header(kind, len(payload)), payload))

    def read(self, kind, data):
        if self.stuffing:
            data = self.stuffing.decode(data)
        rest, width = after(self.magic + bytes([kind]), data), len(self.check(b""))
        if self.length:
            counted, rest = self.length.read(rest)
            size = counted - self.also_counted
        else:
            size = len(rest) - width
        header = data[: len(data) - len(rest)]
        if self.block_size:
            starts = range(width, len(rest), self.block_size + width)
            rest = b"".join(rest[at : at + self.block_size] for at in starts)
        payload, _ = take(rest, size)
        need(self.checked(header, payload) == data)
        return payload
