"""The client's proof and the server's signature (RFC 5802, section 3).

scramp's client and server refuse malformed messages, so this uses the functions beneath them.
"""

import hashlib
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from .messages import from_base64

MOST_ITERATIONS = 1_000_000
_HASHES = {20: hashlib.sha1, 32: hashlib.sha256, 64: hashlib.sha512}  # by the size of a proof
_KEYS_KEPT = 256  # a server makes up a salt for each unknown name


class Signatures(NamedTuple):
    proof: bytes
    verifier: bytes


def iterations_of(challenge: re.Match[bytes]) -> int:
    """Zero for a count that is out of bounds."""
    digits = challenge["iterations"]
    return int(digits) if len(digits) < 20 and int(digits) <= MOST_ITERATIONS else 0


def sign(password: bytes, size: int, first: bytes, challenge: re.Match[bytes], final: bytes) -> Signatures | None:
    """`first` has its GS2 header, and `final` lacks its proof. `size` is that of the hash."""
    from scramp.utils import h, hmac, xor

    if size not in _HASHES or not (iterations := iterations_of(challenge)):
        return None
    function, salted = _HASHES[size], _salted(password, size, from_base64(challenge["salt"]), iterations)
    signed = b",".join((first.split(b",", 2)[-1], challenge["challenge"], final))
    client_key, server_key = (hmac(function, salted, label) for label in (b"Client Key", b"Server Key"))
    proof = xor(client_key, hmac(function, h(function, client_key), signed))
    return Signatures(proof, hmac(function, server_key, signed))


def prepared(text: bytes) -> bytes:
    """With SASLprep. What that refuses is used as it is, as PostgreSQL does."""
    from scramp.utils import ScramException, saslprep

    with suppress(UnicodeDecodeError, ScramException):
        return str(saslprep(text.decode())).encode() or text
    return text


@lru_cache(maxsize=_KEYS_KEPT)
def _salted(password: bytes, size: int, salt: bytes, iterations: int) -> bytes:
    from scramp.utils import hi

    return bytes(hi(_HASHES[size], prepared(password), salt, iterations))
