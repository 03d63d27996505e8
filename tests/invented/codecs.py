"""Encodings of a value or a body. Each `decode` raises an exception for anything that is not well formed."""

import base64
import binascii
import re
import zlib

from invented.strict import need

LARGEST_EXPANSION = 1 << 20
WINDOW_BITS = {"zlib": 15, "gzip": 31, "deflate": -15}
ASCII_ENCODINGS = ("base64", "base64url", "hex", "percent")


class Base64:
    def __init__(self, name, is_padded):
        self.name, self.is_padded = name, is_padded
        self.last_digits = b"-_" if name == "base64url" else b"+/"

    def encode(self, data):
        text = base64.b64encode(data, self.last_digits)
        return text if self.is_padded else text.rstrip(b"=")

    def decode(self, text):
        data = base64.b64decode(text + b"==", self.last_digits)
        need(self.encode(data) == text)
        return data


class Hex:
    name = "hex"

    def __init__(self, is_upper):
        self.is_upper = is_upper

    def encode(self, data):
        return (data.hex().upper() if self.is_upper else data.hex()).encode()

    def decode(self, text):
        data = binascii.unhexlify(text)
        need(self.encode(data) == text)
        return data


class Percent:
    name = "percent"

    def encode(self, data):
        return re.sub(rb"[^\w.~-]", lambda match: b"%%%02X" % match[0][0], data)

    def decode(self, text):
        need(not re.search(rb"[^\w.~%-]|%(?![0-9A-Fa-f]{2})", text))
        return re.sub(rb"%(..)", lambda match: binascii.unhexlify(match[1]), text)


class Utf16:
    """The plain form is UTF-8."""

    def __init__(self, name):
        self.name, self.charset = name, "utf-16-" + name[-2:]

    def encode(self, data):
        return data.decode().encode(self.charset)

    def decode(self, data):
        return data.decode(self.charset).encode()


class Compressed:
    def __init__(self, name, level):
        self.name, self.level = name, level

    def encode(self, data):
        return zlib.compress(data, self.level, WINDOW_BITS[self.name])

    def decode(self, data):
        stream = zlib.decompressobj(WINDOW_BITS[self.name])
        plain = stream.decompress(data, LARGEST_EXPANSION)
        need(stream.eof and not stream.unused_data)
        return plain


def draw_codec(pick, name):
    if name in WINDOW_BITS:
        return Compressed(name, pick.choice([1, 6, 6, 9]))
    if name.startswith("base64"):
        return Base64(name, name == "base64" or pick.random() < 0.4)
    if name.startswith("utf16"):
        return Utf16(name)
    return Hex(pick.random() < 0.3) if name == "hex" else Percent()


def draw_codecs(pick, features, order):
    """Returns the codecs of a value and those of the whole body, each with the innermost first."""
    of_value = [name for name in features if name in ASCII_ENCODINGS or name.startswith("utf16")]
    if "characters" in features:
        of_value = ["utf16be" if order == "big" else "utf16le"]
    of_body = []
    for feature in features:
        names = feature.split("-of-")[::-1]
        if names[0] not in WINDOW_BITS:
            continue
        is_ascii = any(name in ASCII_ENCODINGS for name in names + of_value)
        if "characters" in features or ("xml" in features and not is_ascii) or pick.random() < 0.5:
            of_body = names
        else:
            of_value = names + of_value if is_ascii else of_value + names
    return [draw_codec(pick, name) for name in of_value], [draw_codec(pick, name) for name in of_body]


def encode(codecs, data):
    for codec in codecs:
        data = codec.encode(data)
    return data


def decode(codecs, data):
    for codec in reversed(codecs):
        data = codec.decode(data)
    return data
