"""Framing by byte stuffing. `special` holds the bytes that cannot be sent as they are."""

import re

from invented.features import among
from invented.strict import after, need


class Escaped:
    def __init__(self, start, end, escapes):
        self.start, self.end, self.escapes, self.special = start, end, escapes, bytes(escapes)
        self.originals = {pair: bytes([byte]) for byte, pair in escapes.items()}
        self.pairs = re.compile(b"|".join(map(re.escape, self.originals)))
        self.singles = re.compile(b"[%s]" % re.escape(self.special))

    def encode(self, data):
        return self.start + self.singles.sub(lambda match: self.escapes[match[0][0]], data) + self.end

    def decode(self, frame):
        inside = after(self.start, frame).removesuffix(self.end)
        data = self.pairs.sub(lambda match: self.originals[match[0]], inside)
        need(self.encode(data) == frame)
        return data


class Cobs:
    special = b"\0"

    def encode(self, data):
        from cobs import cobs

        return cobs.encode(data) + b"\0"

    def decode(self, frame):
        from cobs import cobs

        need(frame.endswith(b"\0"))
        return cobs.decode(frame[:-1])


def draw_stuffing(pick, features):
    match among(features, ("hdlc", "slip", "dle", "cobs")):
        case "hdlc":
            controls = range(32) if pick.random() < 0.25 else ()  # as PPP does until it has agreed on fewer
            return Escaped(b"\x7e", b"\x7e", {byte: bytes([0x7D, byte ^ 0x20]) for byte in (0x7E, 0x7D, *controls)})
        case "slip":
            return Escaped(pick.choice([b"", b"\xc0"]), b"\xc0", {0xC0: b"\xdb\xdc", 0xDB: b"\xdb\xdd"})
        case "dle":
            return Escaped(b"\x10\x02", b"\x10\x03", {0x10: b"\x10\x10"})
        case "cobs":
            return Cobs()
    return None
