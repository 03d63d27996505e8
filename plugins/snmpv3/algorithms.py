"""Keys, signatures and ciphers of the user-based security model: RFC 3414, RFC 7860 and RFC 3826."""

import hashlib
import hmac
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers import Cipher
    from cryptography.hazmat.primitives.ciphers.modes import ModeWithInitializationVector

SALT_SIZE = 8
_STRETCHED_SIZE = 1 << 20


class AuthProtocol(NamedTuple):
    hash_name: str
    signature_size: int

    def signature(self, password: bytes, engine_id: bytes, message: bytes) -> bytes:
        """In full. A message carries its first `signature_size` bytes, and has zeros there when it is signed."""
        return hmac.digest(localized_key(self.hash_name, password, engine_id), message, self.hash_name)


class PrivProtocol(NamedTuple):
    key_size: int
    # No RFC says how a key grows beyond its hash. draft-blumenthal-aes-usm hashes it. Cisco follows
    # draft-reeder-snmpv3-usm-3desede, which takes it as another password.
    is_cisco: bool = False

    def key(self, hash_name: str, password: bytes, engine_id: bytes) -> bytes:
        key = localized_key(hash_name, password, engine_id)
        if len(key) < self.key_size:
            key += localized_key(hash_name, key, engine_id) if self.is_cisco else hashlib.new(hash_name, key).digest()
        return key[: self.key_size]


# By the names that stand in a plain message. The likeliest come first.
AUTH_PROTOCOLS = {
    b"SHA-1": AuthProtocol("sha1", 12),
    b"MD5": AuthProtocol("md5", 12),
    b"SHA-224": AuthProtocol("sha224", 16),
    b"SHA-256": AuthProtocol("sha256", 24),
    b"SHA-384": AuthProtocol("sha384", 32),
    b"SHA-512": AuthProtocol("sha512", 48),
}
PRIV_PROTOCOLS = {
    b"AES-128": PrivProtocol(16),
    b"AES-256": PrivProtocol(32),
    b"AES-192": PrivProtocol(24),
    b"AES-256-C": PrivProtocol(32, is_cisco=True),
    b"AES-192-C": PrivProtocol(24, is_cisco=True),
}


@lru_cache(maxsize=256)
def master_key(hash_name: str, password: bytes) -> bytes:
    """This hashes a megabyte, so it must not be done for each case."""
    return hashlib.new(hash_name, (password * (_STRETCHED_SIZE // len(password) + 1))[:_STRETCHED_SIZE]).digest()


def localized_key(hash_name: str, password: bytes, engine_id: bytes) -> bytes:
    key = master_key(hash_name, password)
    return hashlib.new(hash_name, key + engine_id + key).digest()


def aes(key: bytes, clock: tuple[int, int], salt: bytes) -> "Cipher[ModeWithInitializationVector]":
    """A salt of the wrong size is cut or filled up."""
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

    boots, time = clock
    vector = boots.to_bytes(4) + time.to_bytes(4) + salt[:SALT_SIZE].ljust(SALT_SIZE, b"\0")
    return Cipher(algorithms.AES(key), _cfb()(vector))


@cache
def _cfb() -> type:
    try:
        from cryptography.hazmat.decrepit.ciphers.modes import CFB
    except ImportError:  # older releases of cryptography
        from cryptography.hazmat.primitives.ciphers.modes import CFB
    return CFB
