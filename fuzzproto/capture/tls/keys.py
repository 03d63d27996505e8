"""Derives the cipher of each direction from the secrets in a key log."""

import hashlib
import hmac
from io import BytesIO

from fuzzproto.capture.tls.ciphers import BLOCK_SIZE, NONCE_SIZE, AeadCipher, CbcCipher, RecordCipher, Tls13Cipher
from fuzzproto.capture.tls.handshake import TLS_1_2, Handshake
from fuzzproto.capture.tls.keylog import KeyLog
from fuzzproto.capture.tls.problems import Undecryptable, no_handshake, unsupported
from fuzzproto.capture.tls.suites import SUITES, CipherSuite
from fuzzproto.session.model import Side

_MASTER_SECRET_SIZE = 48
_IV_SIZES = {"gcm": 4, "ccm": 4, "ccm8": 4, "chacha20": NONCE_SIZE, "cbc": BLOCK_SIZE}


class KeySchedule:
    """Serves all the connections of a capture, in their order. A `role` is a side of the TLS handshake."""

    def __init__(self, keylog: KeyLog) -> None:
        self._keylog = keylog
        self._sessions: dict[bytes, bytes] = {}  # master secrets, by session id and by ticket

    def cipher(self, handshake: Handshake, role: Side) -> RecordCipher:
        """Up to TLS 1.2: RFC 5246, section 6.3."""
        suite = _suite(handshake)
        sizes = hashlib.new(suite.mac_hash).digest_size if suite.mac_hash else 0, suite.key_size, _IV_SIZES[suite.mode]
        seed = b"key expansion" + handshake.server_random + handshake.client_random
        block = BytesIO(_prf(handshake, self._master_secret(handshake), seed, 2 * sum(sizes)))
        mac_key, key, iv = [{side: block.read(size) for side in Side}[role] for size in sizes]
        return CbcCipher(suite, key, iv, mac_key, handshake) if suite.mode == "cbc" else AeadCipher(suite, key, iv)

    def traffic_secret(self, handshake: Handshake, label: str) -> bytes:
        size = hashlib.new(_suite(handshake).prf_hash).digest_size
        return self._keylog.secret(label, handshake.client_random, size)

    def _master_secret(self, handshake: Handshake) -> bytes:
        """Some libraries log no line for a resumed session, which has the secret of the one that it resumes."""
        try:
            secret = self._keylog.secret("CLIENT_RANDOM", handshake.client_random, _MASTER_SECRET_SIZE)
        except Undecryptable:
            if handshake.resumed_session not in self._sessions:
                raise
            secret = self._sessions[handshake.resumed_session]
        self._sessions.update(dict.fromkeys(filter(None, handshake.issued_sessions), secret))
        return secret


def traffic_cipher(handshake: Handshake, secret: bytes) -> RecordCipher:
    """TLS 1.3: RFC 8446, section 7.3."""
    suite = _suite(handshake)
    key = _expand_label(suite, secret, b"key", suite.key_size)
    return Tls13Cipher(suite, key, _expand_label(suite, secret, b"iv", NONCE_SIZE))


def updated_secret(handshake: Handshake, secret: bytes) -> bytes:
    return _expand_label(_suite(handshake), secret, b"traffic upd", len(secret))


def _suite(handshake: Handshake) -> CipherSuite:
    if not (handshake.client_random and handshake.server_random):
        raise no_handshake()
    if handshake.suite not in SUITES:
        raise unsupported(f"the cipher suite 0x{handshake.suite:04x}, which is neither AES nor ChaCha20,")
    return SUITES[handshake.suite]


def _expand_label(suite: CipherSuite, secret: bytes, label: bytes, size: int) -> bytes:
    """HKDF-Expand-Label with no context. One block is enough for each use."""
    label = b"tls13 " + label
    return hmac.digest(secret, size.to_bytes(2) + bytes([len(label)]) + label + b"\0\x01", suite.prf_hash)[:size]


def _prf(handshake: Handshake, secret: bytes, seed: bytes, size: int) -> bytes:
    if handshake.version == TLS_1_2:
        return _p_hash(_suite(handshake).prf_hash, secret, seed, size)
    half = len(secret) // 2
    md5, sha1 = _p_hash("md5", secret[:half], seed, size), _p_hash("sha1", secret[half:], seed, size)
    return bytes(left ^ right for left, right in zip(md5, sha1, strict=True))


def _p_hash(hash_name: str, secret: bytes, seed: bytes, size: int) -> bytes:
    output, chain = b"", seed
    while len(output) < size:
        chain = hmac.digest(secret, chain, hash_name)
        output += hmac.digest(secret, chain + seed, hash_name)
    return output[:size]
