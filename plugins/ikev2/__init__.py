"""The initiator's calculations for the model ikev2: RFC 7296, with the pre-shared key in FUZZPROTO_IKE_PSK."""

import os
from functools import cache
from ipaddress import ip_address

from fuzzproto.protocols.ikev2.chain import ENCRYPTED, HEADER

from fuzzproto import Outgoing, Plugin, Sender

from . import payloads as wire
from .keys import ECP_256, GROUPS, NO_KEYS, KeyExchange, SaKeys
from .links import is_payload, relinked

_INIT, _AUTH = "IKE_SA_INIT", "IKE_AUTH"
# Sessions that were stored without the first name are not linked anew, so that their cases stay as they were.
_FIRST, _FIRST_INNER = "first payload type", "first inner payload"
_PLAIN_PORT, _MARKER = 500, bytes(4)  # on any other port, the marker tells IKE from ESP
_LARGEST_DATAGRAM = 65507
# These say that a child SA was understood, but that policy or the kernel stands against it.
_DECLINED = (14, 17, 34, 35, 36, 37, 38, 43, 44)
_IPV4, _NAME, _EMAIL, _IPV6 = 1, 2, 3, 5


class Initiator(Plugin):
    computes = (
        *("initiator SPI", "responder SPI", "message ID", "DH group", "public value", "nonce"),
        *("own ID type", "own ID", "authentication", "integrity check"),
    )
    wraps = ("encrypted payloads",)

    def __init__(self) -> None:
        self._psk = b""
        self._spi, self._their_spi, self._nonce = self.random.randbytes(8), bytes(8), self.random.randbytes(32)
        self._exchange: KeyExchange | None = None
        self._group, self._cookie = ECP_256, b""
        self._init_message = self._their_init_message = self._their_nonce = b""
        self._keys, self._message_id = NO_KEYS, 0
        needs_marker = self.port != _PLAIN_PORT and os.environ.get("FUZZPROTO_IKE_MARKER") != "no"
        self._marker = _MARKER if needs_marker else b""
        self._decrypted: set[bytes] = set()
        self._needs_child, self._first_inner = False, b""

    def compute(self, name: str, leg: Outgoing) -> bytes:
        is_init = leg.kind == _INIT
        match name:
            case "initiator SPI":
                return self._spi
            case "responder SPI":
                return bytes(8) if is_init else self._their_spi
            case "message ID":
                return (0 if is_init else self._message_id).to_bytes(4)
            case "DH group":
                return self._group.to_bytes(2)
            case "public value":
                self._exchange = self._exchange or KeyExchange(self._group, self.random)
                return self._exchange.public
            case "nonce":
                return self._nonce if is_init else self.random.randbytes(32)
            case "own ID type" | "own ID":
                id_type, id_data = _identity(os.environ.get("FUZZPROTO_IKE_ID") or "fuzzproto")
                return id_data if name == "own ID" else id_type
            case "authentication":
                identity = leg["initiator ID"]
                return self._keys.auth_data(self._keys.ours, self._psk, self._init_message, self._their_nonce, identity)
        header = self._with_first_inner(leg.before("encrypted payloads"), leg)
        return self._keys.ours.check(header, leg["encrypted payloads"])

    def wrap(self, name: str, leg: Outgoing) -> bytes:
        plain = leg[name]
        if _FIRST in leg and _FIRST_INNER in leg:
            lacks_child = self._needs_child and leg.kind == _AUTH and "SA payload" not in leg
            first, plain = relinked(leg[_FIRST_INNER], leg.parts(name), _child_request() if lacks_child else ())
            self._first_inner = b"" if first == leg[_FIRST_INNER] else first[:1]
        return self._keys.ours.encrypt(plain[: _LARGEST_DATAGRAM - 200], self.random)

    def _with_first_inner(self, data: bytes, leg: Outgoing) -> bytes:
        """That link is outside the group which `wrap` replaces."""
        if not (self._first_inner and leg[_FIRST_INNER]):
            return data
        at = len(leg.before(_FIRST_INNER))
        return data[:at] + self._first_inner + data[at + 1 :]

    def sending(self, leg: Outgoing) -> bytes:
        message, self._psk = self._with_first_inner(_linked_message(leg), leg), self.secret("IKE_PSK")
        self._first_inner = b""
        if leg.kind == _INIT:
            message = self._init_message = wire.with_cookie(message, self._cookie) if self._cookie else message
        else:
            self._message_id += 1
        return (self._marker + message)[:_LARGEST_DATAGRAM]

    def unwrap(self, message: bytes, sender: Sender) -> bytes:
        message = message.removeprefix(self._marker)
        header, body = message[: HEADER + 4], message[HEADER + 4 :]
        plain = self._keys.theirs.decrypt(header, body) if message[16:17] == bytes([ENCRYPTED]) else None
        if plain is not None:
            self._decrypted.add(message := header[:30] + (4 + len(plain)).to_bytes(2) + plain)
        return message

    def received(self, message: bytes) -> None:
        found, notes = dict(wire.payloads(message)), wire.notifications(message)
        group = int.from_bytes(notes.get(wire.INVALID_KE_PAYLOAD, b""))
        is_protected = ENCRYPTED in found
        errors = [kind for kind in notes if kind < wire.FIRST_STATUS and not (is_protected and kind in _DECLINED)]
        exchange, flags = sum(message[18:19]), sum(message[19:20])
        if is_protected and message not in self._decrypted:
            self.reject("its reply fails the integrity check")
        elif not flags & wire.RESPONSE:
            self.reject("it has sent a request of its own")
        elif not is_protected and wire.COOKIE in notes:
            self._cookie = notes[wire.COOKIE][:64]
            self.resend()
        elif not is_protected and group in GROUPS and group != self._group:
            self._group, self._exchange = group, None
            self.resend()
        elif errors:
            self.reject(wire.ERRORS.get(errors[0], f"error {errors[0]}"))
        elif exchange == wire.IKE_SA_INIT:
            self._needs_child = wire.CHILDLESS_SUPPORTED not in notes  # RFC 6023
            self._derive_keys(message, found)
        elif not is_protected:
            self.reject("its reply is not encrypted")
        elif exchange == wire.IKE_AUTH and found.get(wire.AUTH, b"")[4:] != self._their_auth_data(found):
            self.reject("the responder has not proved that it knows the pre-shared key")
        else:
            self.accept()

    def _derive_keys(self, answer: bytes, found: dict[int, bytes]) -> None:
        """Derives the keys from what was really sent, so that a conversation goes on after a mutated SPI or nonce."""
        self._nonce = dict(wire.payloads(self._init_message)).get(wire.NONCE, self._nonce)
        self._spi, self._their_spi, self._message_id = answer[:8], answer[8:16], 1
        self._their_init_message, self._their_nonce = answer, found.get(wire.NONCE, b"")
        try:
            shared = (self._exchange or KeyExchange(self._group, self.random)).shared(found.get(wire.KE, b"")[4:])
            chosen = wire.transforms(found.get(wire.SA, b""))
            self._keys = SaKeys(chosen, shared, self._nonce + self._their_nonce, answer[:16])
        except ValueError as error:
            self.reject(f"no keys can be agreed: {error}")
        else:
            self.accept()

    def _their_auth_data(self, found: dict[int, bytes]) -> bytes:
        identity = found.get(wire.RESPONDER_ID, b"")
        return self._keys.auth_data(self._keys.theirs, self._psk, self._their_init_message, self._nonce, identity)


def _linked_message(leg: Outgoing) -> bytes:
    """With the chain outside the encrypted payload repaired."""
    message = bytes(leg)
    payloads = [part for part in leg.parts("message") if is_payload(part[0])] if _FIRST in leg else []
    old = b"".join(data for _, data in payloads)
    if not payloads or len(leg[_FIRST]) != 1 or not message.endswith(old):
        return message
    at, (first, new) = len(leg.before(_FIRST)), relinked(leg[_FIRST], payloads, ())
    return message[:at] + first + message[at + 1 : len(message) - len(old)] + new


@cache
def _child_request() -> list[tuple[str, bytes]]:
    from fuzzproto.protocols.ikev2.conversations import child_request  # construct takes a while to import

    return list(child_request())


def _identity(text: str) -> tuple[bytes, bytes]:
    try:
        address = ip_address(text)
    except ValueError:
        return bytes([_EMAIL if "@" in text.lstrip("@") else _NAME]), os.fsencode(text.lstrip("@"))
    return bytes([_IPV4 if address.version == 4 else _IPV6]), address.packed
