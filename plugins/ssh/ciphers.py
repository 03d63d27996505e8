"""Protects the packets of one direction: ChaCha20-Poly1305 as OpenSSH defines it, and AES-CTR with HMAC-SHA-256."""

import hmac
from collections.abc import Callable

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.poly1305 import Poly1305

AEAD = b"chacha20-poly1305@openssh.com"
CTR_KEY_SIZES = {b"aes128-ctr": 16, b"aes256-ctr": 32}
MACS = _MAC_OF_PLAIN, _MAC_OF_ENCRYPTED = b"hmac-sha2-256", b"hmac-sha2-256-etm@openssh.com"


class NoCipher:
    """Before the first NEWKEYS. A packet starts with its length, and `number` is its sequence number."""

    block, mac_size = 8, 0
    aligns_length = True  # whether the length field counts towards whole blocks

    def seal(self, number: int, packet: bytes) -> bytes:
        return packet

    def length(self, number: int, data: bytes) -> int:
        return int.from_bytes(data[:4])

    def open(self, number: int, data: bytes) -> bytes | None:
        """None if it fails the integrity check."""
        return data


class ChachaPoly(NoCipher):
    mac_size, aligns_length = 16, False

    def __init__(self, key: bytes) -> None:
        self._main_key, self._length_key = key[:32], key[32:64]

    def seal(self, number: int, packet: bytes) -> bytes:
        encrypted = self._crypt(number, packet)
        return encrypted + self._mac(number, encrypted)

    def length(self, number: int, data: bytes) -> int:
        return int.from_bytes(_chacha(self._length_key, number, 0, data[:4]))

    def open(self, number: int, data: bytes) -> bytes | None:
        encrypted, mac = data[: -self.mac_size], data[-self.mac_size :]
        return self._crypt(number, encrypted) if mac == self._mac(number, encrypted) else None

    def _crypt(self, number: int, data: bytes) -> bytes:
        return _chacha(self._length_key, number, 0, data[:4]) + _chacha(self._main_key, number, 1, data[4:])

    def _mac(self, number: int, encrypted: bytes) -> bytes:
        return Poly1305.generate_tag(_chacha(self._main_key, number, 0, bytes(32)), encrypted)


def _chacha(key: bytes, number: int, block: int, data: bytes) -> bytes:
    nonce = block.to_bytes(8, "little") + number.to_bytes(8)
    return Cipher(algorithms.ChaCha20(key, nonce), None).encryptor().update(data)


class AesCtr(NoCipher):
    block, mac_size = 16, 32

    def __init__(self, iv: bytes, key: bytes, mac_key: bytes, encrypts_first: bool) -> None:
        self._aes, self._counter, self._mac_key = algorithms.AES(key), int.from_bytes(iv), mac_key
        self._encrypts_first, self.aligns_length = encrypts_first, not encrypts_first

    def seal(self, number: int, packet: bytes) -> bytes:
        encrypted = self._crypt(packet, advance=True)
        return encrypted + self._mac(number, packet, encrypted)

    def length(self, number: int, data: bytes) -> int:
        return int.from_bytes(self._crypt(data[:4], advance=False))

    def open(self, number: int, data: bytes) -> bytes | None:
        encrypted, mac = data[: -self.mac_size], data[-self.mac_size :]
        packet = self._crypt(encrypted, advance=True)
        return packet if mac == self._mac(number, packet, encrypted) else None

    def _crypt(self, data: bytes, advance: bool) -> bytes:
        start, counter = 4 if self._encrypts_first else 0, (self._counter % (1 << 128)).to_bytes(16)
        if advance:
            self._counter += -(-len(data[start:]) // self.block)
        return data[:start] + Cipher(self._aes, modes.CTR(counter)).encryptor().update(data[start:])

    def _mac(self, number: int, packet: bytes, encrypted: bytes) -> bytes:
        return hmac.digest(
            self._mac_key, number.to_bytes(4) + (encrypted if self._encrypts_first else packet), "sha256"
        )


def is_known(cipher: bytes, mac: bytes) -> bool:
    return cipher == AEAD or (cipher in CTR_KEY_SIZES and mac in MACS)


def new_cipher(cipher: bytes, mac: bytes, derive: Callable[[int], bytes], letters: bytes) -> NoCipher:
    """`letters` name the IV, the key and the MAC's key for `derive`, which gives 64 bytes."""
    iv, key, mac_key = map(derive, letters)
    if cipher == AEAD:
        return ChachaPoly(key)
    return AesCtr(iv[:16], key[: CTR_KEY_SIZES[cipher]], mac_key[:32], mac == _MAC_OF_ENCRYPTED)
