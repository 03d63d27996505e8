"""Reads a DHCP message as far as it goes, however broken it is."""

from collections.abc import Iterator
from itertools import accumulate

COOKIE = b"\x63\x82\x53\x63"
PAD, REQUESTED, LEASE, OVERLOAD, TYPE, RENEWAL, END = 0, 50, 51, 52, 53, 58, 255
USER_CLASS, RELAY_AGENT = 77, 82
HEADER = {
    "op": 1,
    "htype": 1,
    "hlen": 1,
    "hops": 1,
    "xid": 4,
    "secs": 2,
    "flags": 2,
    "ciaddr": 4,
    "yiaddr": 4,
    "siaddr": 4,
    "giaddr": 4,
    "chaddr": 16,
    "sname": 64,
    "file": 128,
    "magic cookie": 4,
}
KINDS = {
    bytes([code]): name
    for code, name in enumerate(("DISCOVER", "OFFER", "REQUEST", "DECLINE", "ACK", "NAK", "RELEASE", "INFORM"), 1)
}
_ENDS = dict(zip(HEADER, accumulate(HEADER.values()), strict=True))


def field(message: bytes, name: str) -> bytes:
    return message[_ENDS[name] - HEADER[name] : _ENDS[name]]


def elements(message: bytes) -> Iterator[tuple[int, bytes, bool]]:
    """Each option's code and value, and whether it is all there. An overloaded file comes before sname."""
    main = list(_elements(message[_ENDS["magic cookie"] :]))
    yield from main
    overload = next((value[0] for code, value, _ in main if code == OVERLOAD and value), 0)
    for bit, name in ((1, "file"), (2, "sname")):
        if overload & bit:
            yield from (
                (code, value, is_whole) for code, value, is_whole in _elements(field(message, name)) if code != END
            )


def options(message: bytes) -> dict[int, bytes]:
    """The parts of a split option are joined."""
    found: dict[int, bytes] = {}
    for code, value, _ in elements(message):
        found[code] = found.get(code, b"") + value
    return found


def _elements(data: bytes) -> Iterator[tuple[int, bytes, bool]]:
    at = 0
    while at < len(data):
        code, at = data[at], at + 1
        if code == END:
            yield code, b"", True
            return
        if code != PAD:
            end = at + 1 + sum(data[at : at + 1])
            yield code, data[at + 1 : end], end <= len(data)
            at = end
