"""The user's private key, for a public-key login: RFC 8709 (Ed25519), RFC 5656 (ECDSA) and RFC 8332 (RSA)."""

from base64 import b64decode
from functools import cache

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from fuzzproto import JobError

from .wire import mpint, split_string

_RSA_HASHES = {b"rsa-sha2-256": hashes.SHA256(), b"rsa-sha2-512": hashes.SHA512(), b"ssh-rsa": hashes.SHA1()}
_CURVE_HASHES = {256: hashes.SHA256(), 384: hashes.SHA384(), 521: hashes.SHA512()}


class UserKey:
    def __init__(self, private: ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> None:
        self._private = private
        line = private.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
        self.key_type, self.public = split_string(b64decode(line.split()[1]))

    def algorithm(self, accepted: list[bytes]) -> bytes:
        """`accepted` is the server's server-sig-algs, if it has sent that."""
        own = list(_RSA_HASHES) if isinstance(self._private, rsa.RSAPrivateKey) else [self.key_type]
        return next((name for name in own if name in accepted), own[0])

    def sign(self, algorithm: bytes, data: bytes) -> bytes:
        private = self._private
        if isinstance(private, rsa.RSAPrivateKey):
            return private.sign(data, padding.PKCS1v15(), _RSA_HASHES[algorithm])
        if isinstance(private, ec.EllipticCurvePrivateKey):
            signature = private.sign(data, ec.ECDSA(_CURVE_HASHES[private.key_size]))
            return b"".join(map(mpint, decode_dss_signature(signature)))
        return private.sign(data)


@cache
def load_user_key(text: bytes) -> UserKey:
    load = serialization.load_ssh_private_key if b"OPENSSH" in text else serialization.load_pem_private_key
    try:
        private = load(text + b"\n", None)
        if isinstance(private, ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
            return UserKey(private)
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        if "password" in str(error).lower():
            raise JobError(
                "the key in FUZZPROTO_PRIVATE_KEY_FILE has a passphrase; "
                "make one without for this test: ssh-keygen -N '' -f FILE"
            ) from None
    raise JobError(
        "FUZZPROTO_PRIVATE_KEY_FILE must name a private key for Ed25519, ECDSA or RSA, as ssh-keygen saves it; "
        "not the .pub file"
    )
