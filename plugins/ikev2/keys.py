"""The key exchange, and the keys and ciphers of an IKE SA: RFC 7296 sections 2.13 to 2.15 and 3.14, and RFC 5282.

The library is imported late, since every run loads every installed plugin.
"""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers import Cipher, modes

MODP_2048, ECP_256, CURVE_25519 = GROUPS = 14, 19, 31
CIPHER, PRF, INTEGRITY = 1, 2, 3  # kinds of transform
_AES_CBC, _AES_GCM = 12, 20
_PRFS = {5: "sha256", 6: "sha384", 7: "sha512"}
_MACS = {12: ("sha256", 32), 13: ("sha384", 48), 14: ("sha512", 64)}  # each is cut to half its key's size
_BLOCK, _SALT, _GCM_IV, _GCM_TAG = 16, 4, 8, 16
_PRIME = int(  # RFC 3526, section 3
    "FFFFFFFFFFFFFFFFC90FDAA22168C234C4C6628B80DC1CD129024E088A67CC74020BBEA63B139B22514A08798E3404DDEF9519B3"
    "CD3A431B302B0A6DF25F14374FE1356D6D51C245E485B576625E7EC6F44C42E9A637ED6B0BFF5CB6F406B7EDEE386BFB5A899FA5"
    "AE9F24117C4B1FE649286651ECE45B3DC2007CB8A163BF0598DA48361C55D39A69163FA8FD24CF5F83655D23DCA3AD961C62F356"
    "208552BB9ED529077096966D670C354E4ABC9804F1746C08CA18217C32905E462E36CE3BE39E772C180E86039B2783A2EC07A28F"
    "B5C55DF06F4C52C9DE2BCBF6955817183995497CEA956AE515D2261898FA051015728E5A8AACAA68FFFFFFFFFFFFFFFF",
    16,
)


class KeyExchange:
    """The private values come from the case's seed, so they protect nothing."""

    def __init__(self, group: int, random: Random) -> None:
        from cryptography.hazmat.primitives.asymmetric import ec, x25519
        from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

        self.group, self._secret = group, random.getrandbits(255) + 1
        if group == MODP_2048:
            self.public = pow(2, self._secret, _PRIME).to_bytes(256)
        elif group == ECP_256:
            self._ecp = ec.derive_private_key(self._secret, ec.SECP256R1())
            self.public = self._ecp.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)[1:]
        else:
            self._curve = x25519.X25519PrivateKey.from_private_bytes(self._secret.to_bytes(32))
            self.public = self._curve.public_key().public_bytes_raw()

    def shared(self, theirs: bytes) -> bytes:
        """Raises ValueError for a value that is not in the group."""
        from cryptography.hazmat.primitives.asymmetric import ec, x25519

        if self.group == MODP_2048:
            return pow(int.from_bytes(theirs), self._secret, _PRIME).to_bytes(256)
        if self.group == ECP_256:
            point = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), b"\4" + theirs)
            return self._ecp.exchange(ec.ECDH(), point)
        return self._curve.exchange(x25519.X25519PublicKey.from_public_bytes(theirs))


@dataclass(frozen=True, slots=True)
class DirectionKeys:
    """Protects what one side sends. Without a MAC the cipher is AES-GCM."""

    key: bytes
    mac: str
    mac_key: bytes
    identity_key: bytes

    @property
    def check_size(self) -> int:
        return len(self.mac_key) // 2 if self.mac else _GCM_TAG

    def encrypt(self, payloads: bytes, random: Random) -> bytes:
        """The IV, and then the padded payloads."""
        iv = random.randbytes(_BLOCK if self.mac else _GCM_IV)
        padding = -(len(payloads) + 1) % _BLOCK if self.mac else 0
        return iv + self._cipher(iv).encryptor().update(payloads + bytes(padding) + bytes([padding]))

    def check(self, header: bytes, encrypted: bytes) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        if self.mac:
            return hmac.digest(self.mac_key, header + encrypted, self.mac)[: self.check_size]
        iv = encrypted[:_GCM_IV].ljust(_GCM_IV, b"\0")
        padded = self._cipher(iv).decryptor().update(encrypted[_GCM_IV:])
        return AESGCM(self.key[:-_SALT]).encrypt(self.key[-_SALT:] + iv, padded, header)[-_GCM_TAG:]

    def decrypt(self, header: bytes, body: bytes) -> bytes | None:
        encrypted, size = body[: -self.check_size], _BLOCK if self.mac else _GCM_IV
        if len(encrypted) <= size or self.check(header, encrypted) != body[-self.check_size :]:
            return None
        padded = self._cipher(encrypted[:size]).decryptor().update(encrypted[size:])
        return padded[: -1 - padded[-1]] if padded else None

    def _cipher(self, iv: bytes) -> "Cipher[modes.CBC] | Cipher[modes.CTR]":
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        if self.mac:
            return Cipher(algorithms.AES(self.key), modes.CBC(iv))
        # GCM encrypts by counting from 2. Its tag is made apart, once the lengths that it covers are final.
        return Cipher(algorithms.AES(self.key[:-_SALT]), modes.CTR(self.key[-_SALT:] + iv + (2).to_bytes(4)))


class SaKeys:
    def __init__(self, chosen: Mapping[int, tuple[int, int]], shared: bytes, nonces: bytes, spis: bytes) -> None:
        """`chosen` has an id and a key length for each kind of transform. Raises ValueError for others than these."""
        (cipher, bits), (prf, _), (integrity, _) = (chosen.get(kind, (0, 0)) for kind in (CIPHER, PRF, INTEGRITY))
        mac, mac_size = _MACS.get(integrity, ("", 0))
        if cipher != (_AES_CBC if mac else _AES_GCM) or bits not in (128, 192, 256) or prf not in _PRFS:
            raise ValueError("the responder has chosen transforms that were not offered")
        self._prf = _PRFS[prf]
        seed = self.prf(nonces, shared)
        sizes = [len(seed), *[mac_size] * 2, *[bits // 8 + (0 if mac else _SALT)] * 2, *[len(seed)] * 2]
        blocks = [b""]
        while sum(map(len, blocks)) < sum(sizes):
            blocks.append(self.prf(seed, blocks[-1] + nonces + spis + bytes([len(blocks)])))
        stream = b"".join(blocks)
        _, ai, ar, ei, er, pi, pr = (stream[sum(sizes[:at]) :][:size] for at, size in enumerate(sizes))
        self.ours, self.theirs = DirectionKeys(ei, mac, ai, pi), DirectionKeys(er, mac, ar, pr)

    def prf(self, key: bytes, data: bytes) -> bytes:
        return hmac.digest(key, data, self._prf)

    def auth_data(
        self, sender: DirectionKeys, psk: bytes, init_message: bytes, their_nonce: bytes, identity: bytes
    ) -> bytes:
        signed = init_message + their_nonce + self.prf(sender.identity_key, identity)
        return self.prf(self.prf(psk, b"Key Pad for IKEv2"), signed)


# Stands in after an IKE_SA_INIT that has failed, so that the rest of the case can still be sent.
NO_KEYS = SaKeys({CIPHER: (_AES_CBC, 128), PRF: (5, 0), INTEGRITY: (12, 0)}, b"", b"", b"")
