"""The calculations of RFC 7616, section 3.4."""

import hashlib
import re
from urllib.parse import unquote_to_bytes

from .headers import Parameters, SignedRequest

_HASHES = {b"MD5": "md5", b"SHA-256": "sha256", b"SHA-512-256": "sha512_256"}


def algorithm(parameters: Parameters) -> bytes:
    return parameters.get("algorithm", b"MD5").upper()


def is_known(parameters: Parameters) -> bool:
    return algorithm(parameters).removesuffix(b"-SESS") in _HASHES


def hides_user(credentials: Parameters) -> bool:
    return credentials.get("userhash", b"").lower() == b"true"


def stated_user(credentials: Parameters) -> bytes:
    """`username*` has the form charset'language'value, with percent signs."""
    if "username*" in credentials:
        return unquote_to_bytes(credentials["username*"].split(b"'", 2)[-1])
    return _unescaped(credentials, "username")[0]


def hashed_user(credentials: Parameters, user: bytes) -> bytes:
    return _digest(credentials, user, *_unescaped(credentials, "realm"))


def response(request: SignedRequest, user: bytes, password: bytes) -> bytes:
    credentials = request.credentials
    key = _digest(credentials, user, *_unescaped(credentials, "realm"), password)
    if algorithm(credentials).endswith(b"-SESS"):
        key = _digest(credentials, key, *_unescaped(credentials, "nonce", "cnonce"))
    nonces = _unescaped(credentials, *(("nonce", "nc", "cnonce", "qop") if "qop" in credentials else ("nonce",)))
    body = [_digest(credentials, request.body)] if credentials.get("qop") == b"auth-int" else []
    return _digest(
        credentials, key, *nonces, _digest(credentials, request.method, *_unescaped(credentials, "uri"), *body)
    )


def _digest(credentials: Parameters, *parts: bytes) -> bytes:
    name = _HASHES.get(algorithm(credentials).removesuffix(b"-SESS"), "md5")
    return hashlib.new(name, b":".join(parts)).hexdigest().encode()


def _unescaped(parameters: Parameters, *names: str) -> list[bytes]:
    return [re.sub(rb"\\(.)", rb"\1", parameters.get(name, b"")) for name in names]
