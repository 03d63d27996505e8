"""Decrypts and authenticates the records of one direction."""

import hashlib
import hmac
from abc import ABC, abstractmethod
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, aead, algorithms, modes

from fuzzproto.capture.tls.handshake import TLS_1_0, Handshake
from fuzzproto.capture.tls.suites import CipherSuite

NONCE_SIZE, BLOCK_SIZE = 12, 16


class TlsRecord(NamedTuple):
    kind: int
    version: bytes
    body: bytes

    def header(self, size: int) -> bytes:
        return bytes([self.kind]) + self.version + size.to_bytes(2)


class RecordCipher(ABC):
    @abstractmethod
    def decrypt(self, record: TlsRecord, sequence: int) -> TlsRecord | None:
        """Returns None if the record is not authentic. In DTLS, `sequence` starts with the epoch."""


class AeadCipher(RecordCipher):
    """RFC 5288, 6655 and 7905. What `iv` lacks of a whole nonce comes at the start of each record."""

    def __init__(self, suite: CipherSuite, key: bytes, iv: bytes) -> None:
        self._iv, self._tag_size = iv, 8 if suite.mode == "ccm8" else 16
        self._aead: aead.AESGCM | aead.ChaCha20Poly1305 | aead.AESCCM
        if suite.mode == "gcm":
            self._aead = aead.AESGCM(key)
        elif suite.mode == "chacha20":
            self._aead = aead.ChaCha20Poly1305(key)
        else:
            self._aead = aead.AESCCM(key, self._tag_size)

    def decrypt(self, record: TlsRecord, sequence: int) -> TlsRecord | None:
        size = len(record.body) - (NONCE_SIZE - len(self._iv)) - self._tag_size
        plain = self._open(record.body, sequence, sequence.to_bytes(8) + record.header(size)) if size >= 0 else None
        return None if plain is None else record._replace(body=plain)

    def _open(self, body: bytes, sequence: int, associated: bytes) -> bytes | None:
        explicit = NONCE_SIZE - len(self._iv)
        nonce = self._iv + body[:explicit] if explicit else (int.from_bytes(self._iv) ^ sequence).to_bytes(NONCE_SIZE)
        try:
            return self._aead.decrypt(nonce, body[explicit:], associated)
        except InvalidTag:
            return None


class Tls13Cipher(AeadCipher):
    """RFC 8446, section 5.2. The record's real type follows its content, before any padding."""

    def decrypt(self, record: TlsRecord, sequence: int) -> TlsRecord | None:
        inner = (self._open(record.body, sequence, record.header(len(record.body))) or b"").rstrip(b"\0")
        return TlsRecord(inner[-1], record.version, inner[:-1]) if inner else None


class CbcCipher(RecordCipher):
    """RFC 5246, section 6.2.3.2, and RFC 7366 for encrypt-then-MAC."""

    def __init__(self, suite: CipherSuite, key: bytes, iv: bytes, mac_key: bytes, handshake: Handshake) -> None:
        self._aes, self._mac_key, self._hash = algorithms.AES(key), mac_key, suite.mac_hash
        self._mac_size = hashlib.new(self._hash).digest_size
        self._is_encrypt_then_mac = handshake.is_encrypt_then_mac
        self._chained_iv = iv if handshake.version == TLS_1_0 else b""  # later versions send one in each record

    def decrypt(self, record: TlsRecord, sequence: int) -> TlsRecord | None:
        if self._is_encrypt_then_mac:
            plain = self._deciphered(self._verified(record.body, record, sequence) or b"")
        else:
            plain = self._verified(self._deciphered(record.body) or b"", record, sequence)
        return None if plain is None else record._replace(body=plain)

    def _verified(self, data: bytes, record: TlsRecord, sequence: int) -> bytes | None:
        content, mac = data[: -self._mac_size], data[-self._mac_size :]
        signed = sequence.to_bytes(8) + record.header(len(content)) + content
        return content if hmac.digest(self._mac_key, signed, self._hash) == mac else None

    def _deciphered(self, data: bytes) -> bytes | None:
        data = self._chained_iv + data
        if len(data) < 2 * BLOCK_SIZE or len(data) % BLOCK_SIZE:
            return None
        if self._chained_iv:
            self._chained_iv = data[-BLOCK_SIZE:]
        padded = Cipher(self._aes, modes.CBC(data[:BLOCK_SIZE])).decryptor().update(data[BLOCK_SIZE:])
        return padded[: -1 - padded[-1]]
