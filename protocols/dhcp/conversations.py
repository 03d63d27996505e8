"""The good conversations from which DHCP cases are made. Each of the later ones is there for one feature."""

from collections.abc import Iterator

from construct import Const

from fuzzproto import Message

from . import wire
from .layout import Part, address, domain, message, number, option, options, route

_SERVER, _LEASED = "192.0.2.1", "192.0.2.100"
_LEASE_SECONDS = 60  # short, so that a real device soon comes back for another case
_IDENTITY = {"xid": Const(b"\x9a\x17\xc4\xe2"), "chaddr": Const(b"\x02\x00\x5e\x10\x20\x30".ljust(16, b"\0"))}
_COPIED = {name: name for name in ("xid", "flags", "giaddr", "chaddr")}

_SERVER_ID = option(54, address(_SERVER))
_LEASE_TIME = option(wire.LEASE, number(_LEASE_SECONDS, 4))
_LEASE = (_SERVER_ID, _LEASE_TIME, option(1, address("255.255.255.0")))
_ROUTER = option(3, "router" / address(_SERVER))
_DOMAIN = option(15, b"example.test")
_NETWORK = (_ROUTER, option(6, "name server" / address(_SERVER), "name server" / address(_SERVER)), _DOMAIN)
_TIMES = (option(wire.RENEWAL, number(_LEASE_SECONDS // 2, 4)), option(59, number(_LEASE_SECONDS * 7 // 8, 4)))
_EXTRAS = (option(12, b"device"), option(26, number(1500, 2)), option(28, address("192.0.2.255")), *_TIMES)
_BOOTING = (option(17, b"/srv/root"), option(66, b"boot"), option(67, b"image"), option(42, address(_SERVER)))
_VENDOR = (option(43, b"\x01\x04\xc0\x00\x02\x01"), option(60, b"vendor"), option(224, b"\x01\x02"))
_SEARCH = option(119, domain(b"example", b"test"), domain(b"lab", pointer=0))
_ROUTES = option(121, route("198.51.100.0", 24, _SERVER), route("0.0.0.0", 0, _SERVER))
_CLIENT_ID = option(61, b"\x01\x02\x00\x5e\x10\x20\x30")
_WISHES, _LARGEST = option(55, bytes([1, 3, 6, 15, 119, 121])), option(57, number(1500, 2))
_BROADCAST = number(0x8000, 2)

_CHOICES = {
    "pointer": [(0xC000 | offset).to_bytes(2) for offset in (14, 18, 19, 1, 0x3FFF)],  # loops, and wild ones
    "route width": [bytes([width]) for width in (32, 33, 25, 8, 64)],
    "option 53": list(wire.KINDS),
    "option 52": [b"\1", b"\2", b"\4"],
    "option 224 code": [bytes([code]) for code in range(1, 255)],  # every option, known or not, in a wrong size
    **{name: [text * (wire.HEADER[name] // 2) for text in (b"AA", b"%n")] for name in ("sname", "file")},
}
_COMMON = (*wire.HEADER, "end", *(f"whole option {code}" for code in (wire.TYPE, 54, wire.LEASE, 1, 3)))


def _answer(kind: str, *parts: Part, tests_all: bool = False, **header: Part) -> Message:
    """Unless `tests_all` is set, the fields that every answer has get no weight: the first conversation tests them."""
    weights = {} if tests_all else {name: 0.0 for name in _COMMON if name not in header}
    leased = {"yiaddr": address(_LEASED)} if _LEASE_TIME in parts else {}
    layout = message(kind, *parts, **_IDENTITY, **leased, **header)
    return Message(sender="server", kind=kind, layout=layout, echoes=_COPIED, weights=weights, choices=_CHOICES)


def _request(kind: str, *parts: Part, sent_as: str = "", **header: Part) -> Message:
    layout = message(sent_as or kind, *parts, flags=_BROADCAST, **_IDENTITY, **header)
    return Message(sender="client", kind=kind, layout=layout, choices=_CHOICES)


def as_server() -> Iterator[list[Message]]:
    opening = [_request("DISCOVER"), _answer("OFFER", *_LEASE, *_NETWORK, tests_all=True), _request("REQUEST")]
    refusal = _answer("NAK", _SERVER_ID, option(56, b"wrong address"))
    overloaded = {"file": options(_DOMAIN), "sname": options(_ROUTER)}
    for last in (
        _answer("ACK", *_LEASE, *_NETWORK, *_EXTRAS, tests_all=True),
        _answer("ACK", *_LEASE, _ROUTER, _SEARCH, _ROUTES),
        _answer("ACK", *_LEASE, _ROUTER, *_VENDOR, *_BOOTING, sname=Const(b"boot"), file=Const(b"image")),
        _answer("ACK", *_LEASE, option(15, b"exam"), _ROUTER, option(15, b"ple.test")),
        _answer("ACK", *_LEASE, option(wire.OVERLOAD, number(3)), **overloaded),
        refusal,
    ):
        yield [*opening, last]
    for kind in ("RENEW", "REBOOT"):
        renewal = _answer("ACK", *_LEASE, *_NETWORK, *_EXTRAS, _SEARCH, _ROUTES, *_VENDOR, tests_all=True)
        yield [_request(kind, sent_as="REQUEST"), renewal]
    yield [_request("REQUEST for another address", sent_as="REQUEST"), refusal]
    yield [_request("INFORM"), _answer("ACK", _SERVER_ID, *_NETWORK, _SEARCH, _ROUTES)]


def as_client() -> Iterator[list[Message]]:
    host_name, vendor = option(12, b"device"), option(60, b"vendor")
    names = (host_name, option(81, b"\x05\0\0", domain(b"device", b"test")), vendor)
    relayed = option(82, option(1, b"port1"), option(2, b"\x02\x00\x5e\x00\x00\x01"))
    offer, ack = _answer("OFFER", *_LEASE), _answer("ACK", *_LEASE)
    taken = {"option 50": "yiaddr", "option 54": "option 54", "ciaddr": "yiaddr"}

    def request(kind: str, *parts: Part, echoes: tuple[str, ...], **header: Part) -> Message:
        """What each kind must and must not have is in RFC 2131, table 5. All keep the client id: section 4.2."""
        layout = message(kind, _CLIENT_ID, *parts, **_IDENTITY, **header)
        copied = {name: taken[name] for name in echoes}
        return Message(sender="client", kind=kind, layout=layout, echoes=copied, choices=_CHOICES)

    discover = _request("DISCOVER", _WISHES, _CLIENT_ID, _LARGEST, option(224, b"\x01\x02"))
    offered, of_offer = (option(wire.REQUESTED, address(_LEASED)), _SERVER_ID), ("option 50", "option 54")
    accepting = request("REQUEST", *offered, _WISHES, _LARGEST, *names, echoes=of_offer, flags=_BROADCAST)
    yield [discover, offer, accepting, ack, request("RELEASE", _SERVER_ID, echoes=("ciaddr", "option 54"))]
    yield [discover, offer, request("DECLINE", *offered, option(56, b"in use"), echoes=of_offer)]
    yield [_request("DISCOVER", option(12, b"dev"), option(77, b"\x04boot"), option(12, b"ice"), relayed), offer]
    yield [
        _request("DISCOVER", option(wire.OVERLOAD, number(3)), file=options(host_name), sname=options(vendor)),
        offer,
    ]
    yield [discover, offer, request("INFORM", _WISHES, echoes=("ciaddr",), flags=_BROADCAST), ack]
