"""As much of BER as SNMP's headers use: one-byte tags and definite lengths (RFC 3417, section 8)."""

INTEGER, OCTET_STRING, SEQUENCE = 0x02, 0x04, 0x30


class BerReader:
    """Walks through values, and raises ValueError where one is cut short."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def enter(self) -> slice:
        """Steps into a value. Its length is not checked, so that what lies behind a mutated one is still found."""
        data, start = self.data, self.at + 2
        if start > len(data):
            raise ValueError("a value is missing")
        size = data[start - 1]
        if size & 0x80:
            size, start = int.from_bytes(data[start : start + size - 0x80]), start + size - 0x80
        self.at = start
        return slice(start, start + size)

    def skip(self) -> slice:
        """Steps over a value, and returns where its contents are."""
        contents = self.enter()
        if contents.stop > len(self.data):
            raise ValueError("a value is cut short")
        self.at = contents.stop
        return contents


def encode(tag: int, *parts: bytes) -> bytes:
    contents = b"".join(parts)
    size = len(contents)
    if size < 0x80:
        return bytes([tag, size]) + contents
    width = (size.bit_length() + 7) // 8
    return bytes([tag, 0x80 + width]) + size.to_bytes(width) + contents


def integer_contents(value: int) -> bytes:
    return value.to_bytes(max(value, ~value).bit_length() // 8 + 1, signed=True)
