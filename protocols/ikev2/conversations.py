"""The initiator's conversations. One IKE_SA_INIT offers all that the plugin knows, and the responder chooses."""

from collections.abc import Iterator

from construct import Const, Sequence

from fuzzproto import Message

from .chain import TYPES
from .layout import Payload, association, blank, chain, configuration, message, notification, number, selectors

_EXCHANGES = {"IKE_SA_INIT": 34, "IKE_AUTH": 35, "CREATE_CHILD_SA": 36, "INFORMATIONAL": 37}
_IKE, _ESP = 1, 3
_CIPHER, _PRF, _INTEGRITY, _GROUP, _SEQUENCE_NUMBERS = range(1, 6)
_INITIAL_CONTACT, _NAT_SOURCE, _NAT_DESTINATION, _REKEY, _SIGNATURE_HASHES = 16384, 16388, 16389, 16393, 16431
_CHILD_SPI, _FIRST_CHILD_SPI = b"\xc1\x1d\x00\x01", b"\xc1\x1d\x00\x02"

_COMMON = [*((_PRF, prf) for prf in (5, 6, 7)), *((_GROUP, group) for group in (19, 31, 14))]
_CBC = [(_CIPHER, 12, 128), (_CIPHER, 12, 256), *((_INTEGRITY, mac) for mac in (12, 13, 14)), *_COMMON]
_GCM = [(_CIPHER, 20, 128), (_CIPHER, 20, 256), *_COMMON]
_ESP_SUITE: list[tuple[int, ...]] = [(_CIPHER, 12, 128), (_INTEGRITY, 12), (_SEQUENCE_NUMBERS, 0)]
_CHILD = association((_ESP, _CHILD_SPI, _ESP_SUITE))

_KEY = Payload("key exchange", Sequence(number("DH group", 19, 2), blank("reserved", 2), blank("public value", 64)))
_NONCE = Payload("nonce", Const(bytes(32)))
_ID = Payload("initiator ID", Sequence(number("own ID type", 2), blank("reserved", 3), "own ID" / Const(b"fuzzproto")))
_AUTH = Payload("AUTH", Sequence(number("AUTH method", 2), blank("reserved", 3), blank("authentication", 32)))
_VENDOR = Payload("vendor ID", Const(b"fuzzproto"))
_CERTIFICATE = Payload("certificate", Sequence(number("encoding", 4), "DER" / Const(b"\x30\x05\x30\x03\x02\x01\x01")))
_AUTHORITY = Payload("certificate request", Sequence(number("encoding", 4), "authority" / Const(bytes(range(20)))))
_UNKNOWN = Payload("unknown", Const(b"data"))
_TRAFFIC = [
    selectors("initiator", ("0.0.0.0", "255.255.255.255")),
    selectors("responder", ("0.0.0.0", "255.255.255.255"), ("::", "ffff::")),
]

_SIZED = (
    *("message", "encrypted", "proposal", "transform", "selector", "setting value"),
    *(f"{name} payload" for name in TYPES),
)
_LENGTHS = {f"{name} length": name for name in _SIZED} | {"SPI size": "SPI"}
_PAYLOAD_TYPES = [bytes([kind]) for kind in (*range(33, 55), 0, 1, 200)]
_CHOICES = {
    **dict.fromkeys(("next payload", "first inner payload"), _PAYLOAD_TYPES),
    "notify type": [kind.to_bytes(2) for kind in (*range(1, 48), *range(16384, 16448))],
    "own ID type": [bytes([kind]) for kind in range(1, 14)],
    "AUTH method": [bytes([method]) for method in (1, 3, 9, 10, 11, 12, 13, 14)],
    "encoding": [bytes([encoding]) for encoding in range(1, 16)],
    "setting type": [kind.to_bytes(2) for kind in range(1, 30)],
    "exchange": [bytes([exchange]) for exchange in range(34, 45)],
}
# Any change to these is thrown away unread, and the first conversation tests the rest of the header.
_ENVELOPE = ("initiator SPI", "responder SPI", "integrity check")
_HEADER = ("first payload type", "version", "exchange", "flags", "message ID", "message length", "encrypted length")


def _deletion(protocol: int, *spis: bytes) -> Payload:
    head = (
        number("protocol", protocol),
        number("size of each SPI", 4 if spis else 0),
        number("SPI count", len(spis), 2),
    )
    return Payload("deletion", Sequence(*head, *("deleted SPI" / Const(spi) for spi in spis)))


def _exchange(kind: str, *payloads: Payload, tested: tuple[str, ...] = (*_ENVELOPE, *_HEADER)) -> list[Message]:
    """A request and its response. The response is a placeholder until the live one is learned."""
    request, response = message(_EXCHANGES[kind], list(payloads)), message(_EXCHANGES[kind], [], flags=0x20)
    weights = dict.fromkeys((*tested, "reserved"), 0.0)
    return [
        Message(sender="client", kind=kind, layout=request, lengths=_LENGTHS, weights=weights, choices=_CHOICES),
        Message(sender="server", kind=f"{kind} response", layout=response),
    ]


def child_request() -> list[tuple[str, bytes]]:
    """The payloads that the plugin adds to IKE_AUTH, if the responder allows no IKE SA without a child SA."""
    payloads = [association((_ESP, _FIRST_CHILD_SPI, _ESP_SUITE)), *_TRAFFIC]
    return [(part.name, part.build(None)) for part in chain(payloads)]


def as_initiator() -> Iterator[list[Message]]:
    offer = [association((_IKE, b"", _CBC), (_IKE, b"", _GCM)), _KEY, _NONCE]
    opening = _exchange("IKE_SA_INIT", *offer, tested=())
    login = [*opening, *_exchange("IKE_AUTH", _ID, _AUTH, notification(_INITIAL_CONTACT), tested=())]
    goodbye = _exchange("INFORMATIONAL", _deletion(_IKE))
    known = (*_ENVELOPE, *_HEADER, "initiator ID payload", "AUTH payload")
    settings = configuration((1, b""), (3, b""), (7, b"fuzzproto"), (8, bytes(17)))
    yield [*login, *_exchange("INFORMATIONAL")]
    yield [*opening, *_exchange("IKE_AUTH", _ID, _AUTH, settings, _CHILD, *_TRAFFIC, tested=known), *goodbye]
    yield [*opening, *_exchange("IKE_AUTH", _ID, _CERTIFICATE, _AUTHORITY, _AUTH, _VENDOR, tested=known), *goodbye]
    child = [f"{payload.name} payload" for payload in (_CHILD, *_TRAFFIC)]
    rekey = notification(_REKEY, protocol=_ESP, spi=_CHILD_SPI)
    yield [
        *login,
        *_exchange("CREATE_CHILD_SA", _CHILD, _NONCE, *_TRAFFIC),
        *_exchange("CREATE_CHILD_SA", rekey, _CHILD, _NONCE, *_TRAFFIC, tested=(*known, *child)),
        *_exchange("INFORMATIONAL", _deletion(_ESP, _CHILD_SPI), _UNKNOWN),
        *goodbye,
    ]
    again = association((_IKE, b"new  SPI", _CBC), (_IKE, b"new  SPI", _GCM))
    yield [*login, *_exchange("CREATE_CHILD_SA", again, _NONCE, _KEY, tested=(*known, "transform")), *goodbye]
    extras = [notification(_NAT_SOURCE, bytes(range(20))), notification(_NAT_DESTINATION, bytes(range(20)))]
    extras += [notification(_SIGNATURE_HASHES, b"\0\2\0\3"), _VENDOR]
    others = (*known, "SA payload", "key exchange payload", "nonce payload")
    yield [*_exchange("IKE_SA_INIT", *offer, *extras, tested=others), *login[2:], *goodbye]
