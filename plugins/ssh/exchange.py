"""One key exchange with Curve25519: RFC 4253, section 7, and RFC 8731. It goes by the bytes that were really sent."""

from hashlib import sha256
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from . import ciphers
from .wire import mpint, string, strings

_METHODS = (b"curve25519-sha256", b"curve25519-sha256@libssh.org")
_STRICT_CLIENT, _STRICT_SERVER = b"kex-strict-c-v00@openssh.com", b"kex-strict-s-v00@openssh.com"
_LISTS_START = 17  # behind the message number and the cookie
_METHOD, _CIPHER, _MAC, _LISTS = 0, 2, 4, 6  # the last two have a list for each direction, the client's first


class AgreedKeys(NamedTuple):
    session_id: bytes
    outgoing: ciphers.NoCipher
    incoming: ciphers.NoCipher


class CurveExchange:
    def __init__(self) -> None:
        # Not from the case's seed: a run stores that, so its transcripts would give the password away.
        self._private = X25519PrivateKey.generate()
        self.public = self._private.public_key().public_bytes_raw()
        self.our_offer = self.their_offer = b""  # the payloads of KEXINIT
        self.sent_public: bytes | None = None

    @property
    def is_strict(self) -> bool:
        ours, theirs = _name_lists(self.our_offer), _name_lists(self.their_offer)
        return _STRICT_CLIENT in ours[_METHOD] and _STRICT_SERVER in theirs[_METHOD]

    def keys(self, versions: tuple[bytes, bytes], reply: bytes, session_id: bytes) -> AgreedKeys:
        """Raises ValueError if there are none. The host's signature is not checked, since no host key is known."""
        pairs = zip(_name_lists(self.our_offer), map(set, _name_lists(self.their_offer)), strict=True)
        chosen = [next((name for name in ours if name in theirs), b"") for ours, theirs in pairs]
        suites = [(chosen[_CIPHER + direction], chosen[_MAC + direction]) for direction in (0, 1)]
        if chosen[_METHOD] not in _METHODS or not all(ciphers.is_known(*suite) for suite in suites):
            raise ValueError("the plugin does not have the chosen algorithms")
        host_key, their_public = strings(reply[1:], 2)
        secret = mpint(int.from_bytes(self._private.exchange(X25519PublicKey.from_public_bytes(their_public))))
        hashed = (*versions, self.our_offer, self.their_offer, host_key, self.sent_public or b"", their_public)
        exchange_hash = sha256(b"".join(map(string, hashed)) + secret).digest()
        session_id = session_id or exchange_hash

        def derive(letter: int) -> bytes:
            first = sha256(secret + exchange_hash + bytes([letter]) + session_id).digest()
            return first + sha256(secret + exchange_hash + first).digest()

        outgoing, incoming = suites
        return AgreedKeys(
            session_id, ciphers.new_cipher(*outgoing, derive, b"ACE"), ciphers.new_cipher(*incoming, derive, b"BDF")
        )


def lacking(offer: bytes) -> str:
    """What the plugin needs, and a server's KEXINIT does not offer."""
    lists = _name_lists(offer)
    if not any(method in lists[_METHOD] for method in _METHODS):
        return _METHODS[0].decode()
    has_mac = any(mac in lists[_MAC] for mac in ciphers.MACS)
    if ciphers.AEAD in lists[_CIPHER] or (has_mac and any(name in lists[_CIPHER] for name in ciphers.CTR_KEY_SIZES)):
        return ""
    return f"{ciphers.AEAD.decode()}, or AES-CTR with hmac-sha2-256"


def _name_lists(offer: bytes) -> list[list[bytes]]:
    return [names.split(b",") for names in strings(offer[_LISTS_START:], _LISTS)]
