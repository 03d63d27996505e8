"""Where the fields of an SNMPv3 message are (RFC 3412, section 6, and RFC 3414, section 2.4)."""

from typing import NamedTuple

from .ber import INTEGER, OCTET_STRING, SEQUENCE, BerReader, encode, integer_contents

AUTH, PRIV, REPORTABLE = 1, 2, 4  # flags
GET, TRAP, REPORT = 0xA0, 0xA7, 0xA8  # kinds of PDU
_VERSION = _USM = b"\x03"
_PDUS = range(GET, REPORT + 1)


class ScopedPdu(NamedTuple):
    context_engine_id: slice
    kind: int
    error_status: int
    bindings: slice
    first_oid: bytes
    first_type: bytes  # the tag of its value
    first_value: slice


class UsmMessage(NamedTuple):
    """Each slice holds the contents of a field."""

    data: bytes
    version: slice
    message_id: slice
    max_size: slice
    flag_bytes: slice
    security_model: slice
    engine_id: slice
    boots: slice
    time: slice
    user: slice
    signature: slice
    salt: slice
    scoped_pdu: slice  # the whole SEQUENCE, whether it is encrypted or not

    @property
    def flags(self) -> int:
        return sum(self.data[self.flag_bytes][:1])

    @property
    def clock(self) -> tuple[int, int]:
        """The engine's boots and time, each cut to the 32 bits that the cipher takes of it."""
        boots, time = (int.from_bytes(self.data[field][-5:], signed=True) for field in (self.boots, self.time))
        return boots % 2**32, time % 2**32

    def with_field(self, field: slice, value: bytes) -> bytes:
        """For a value of the same size."""
        return self.data[: field.start] + value + self.data[field.stop :]

    def rebuilt(self, signature: bytes, salt: bytes, scoped_pdu: bytes) -> bytes:
        data = self.data
        parameters = data[_enter(data, self.security_model.stop, 2) : self.user.stop]
        parameters += encode(OCTET_STRING, signature) + encode(OCTET_STRING, salt)
        return encode(
            SEQUENCE,
            data[_enter(data, 0, 1) : self.security_model.stop],
            encode(OCTET_STRING, encode(SEQUENCE, parameters)),
            encode(OCTET_STRING, scoped_pdu) if self.flags & PRIV else scoped_pdu,
        )

    def pdu(self) -> ScopedPdu | None:
        return read_pdu(self.data, self.scoped_pdu.start)


def read_mutated(data: bytes) -> UsmMessage | None:
    """Finds the fields by their order alone, whatever their tags and values and the lengths around them."""
    reader = BerReader(data)
    try:
        reader.enter()
        version = reader.skip()
        reader.enter()
        header = [reader.skip() for _ in range(4)]
        reader.enter()
        reader.enter()
        parameters = [reader.skip() for _ in range(6)]
        if data.startswith(bytes([OCTET_STRING]), reader.at):
            reader.enter()
    except ValueError:
        return None
    return UsmMessage._make([data, version, *header, *parameters, slice(reader.at, len(data))])


def read_message(data: bytes) -> UsmMessage | None:
    """None for anything but SNMPv3 with the user-based security model."""
    message = read_mutated(data) if data.startswith(bytes([SEQUENCE])) else None
    if message and data[message.version] == _VERSION and data[message.security_model] == _USM:
        is_whole = BerReader(data).enter().stop == len(data)
        return message if is_whole and len(data[message.flag_bytes]) == 1 else None
    return None


def read_pdu(data: bytes, start: int = 0) -> ScopedPdu | None:
    """None unless its lengths agree, which tells a PDU from what a wrong key yields."""
    if not data.startswith(bytes([SEQUENCE]), start):
        return None
    reader = BerReader(data, start)
    try:
        whole = reader.enter()
        context_engine_id, _ = reader.skip(), reader.skip()
        kind, body = sum(data[reader.at : reader.at + 1]), reader.enter()
        _, status, _ = reader.skip(), reader.skip(), reader.skip()
        bindings, oid, tag, value = reader.enter(), b"", b"", slice(0, 0)
        if bindings.stop > bindings.start:
            reader.enter()
            oid = data[reader.skip()]
            tag, value = data[reader.at : reader.at + 1], reader.skip()
    except ValueError:
        return None
    if kind not in _PDUS or not value.stop <= bindings.stop == body.stop == whole.stop <= len(data):
        return None
    return ScopedPdu(context_engine_id, kind, int.from_bytes(data[status][-4:]), bindings, oid, tag, value)


def discovery_request(request_id: int) -> bytes:
    """RFC 3414, section 4."""
    number, zero, empty = _integer(request_id), _integer(0), encode(OCTET_STRING)
    flags = encode(OCTET_STRING, bytes([REPORTABLE]))
    return encode(
        SEQUENCE,
        encode(INTEGER, _VERSION),
        encode(SEQUENCE, number, _integer(65507), flags, encode(INTEGER, _USM)),
        encode(OCTET_STRING, encode(SEQUENCE, empty, zero, zero, empty, empty, empty)),
        encode(SEQUENCE, empty, empty, encode(GET, number, zero, zero, encode(SEQUENCE))),
    )


def _integer(value: int) -> bytes:
    return encode(INTEGER, integer_contents(value))


def _enter(data: bytes, at: int, depth: int) -> int:
    reader = BerReader(data, at)
    for _ in range(depth):
        reader.enter()
    return reader.at
