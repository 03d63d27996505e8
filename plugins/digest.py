"""HTTP Digest authentication (RFC 7616) for a recorded client. The password is in FUZZPROTO_DIGEST_PASSWORD."""

import hashlib
import re
from collections.abc import Iterator

from fuzzproto import Outgoing, Plugin

_HASHES = {b"SHA-256": "sha256", b"SHA-512-256": "sha512_256"}
_PARAMETER = re.compile(rb'([\w*-]+)(?:="((?:[^"\\]|\\.)*)"|=([^\s,"]+))?')


class Digest(Plugin):
    computes = ("realm", "nonce", "opaque", "uri", "response")

    def __init__(self) -> None:
        self._challenges: list[dict[str, bytes]] = []
        self._has_signed = False

    def fields(self, message: bytes) -> dict[str, slice]:
        found = next(_parameters(message, b"Authorization"), {})
        return {name: where for name, where in found.items() if name in self.computes}

    def received(self, message: bytes) -> None:
        challenges = _values(message, b"WWW-Authenticate")
        is_stale = any(challenge.get("stale", b"").lower() == b"true" for challenge in challenges)
        if challenges and self._has_signed and (is_stale or not self._challenges):
            self.resend()  # the recording may have had its challenge on another connection
        elif challenges and self._has_signed:
            self.reject("the login was refused; check FUZZPROTO_DIGEST_PASSWORD")
        self._challenges = challenges or self._challenges

    def compute(self, name: str, leg: Outgoing) -> bytes:
        request = bytes(leg)
        method, target, *_ = *request.split(b" ", 2), b""
        authorization, *_ = *_values(request, b"Authorization"), {}
        algorithm = _algorithm(authorization)
        if name != "response":
            challenge = min(self._challenges, key=lambda each: _algorithm(each) != algorithm, default={})
            return target if name == "uri" else challenge.get(name, leg[name])
        self._has_signed = True

        def digest(*parts: bytes) -> bytes:
            return (
                hashlib.new(_HASHES.get(algorithm.removesuffix(b"-SESS"), "md5"), b":".join(parts)).hexdigest().encode()
            )

        def values(*keys: str) -> list[bytes]:
            return [re.sub(rb"\\(.)", rb"\1", authorization.get(key, b"")) for key in keys]

        user = digest(*values("username", "realm"), self.secret("DIGEST_PASSWORD"))
        user = digest(user, *values("nonce", "cnonce")) if algorithm.endswith(b"-SESS") else user
        nonces = values("nonce", "nc", "cnonce", "qop") if "qop" in authorization else values("nonce")
        return digest(user, *nonces, digest(method, *values("uri")))


def _algorithm(values: dict[str, bytes]) -> bytes:
    return values.get("algorithm", b"MD5").upper()


def _values(message: bytes, header: bytes) -> list[dict[str, bytes]]:
    return [{name: message[where] for name, where in found.items()} for found in _parameters(message, header)]


def _parameters(message: bytes, header: bytes) -> Iterator[dict[str, slice]]:
    """The parameters of each Digest scheme in these headers. A word without a value starts another scheme."""
    for line in re.finditer(rb"(?im)^%s:(.*)" % header, message):
        parameters: dict[str, slice] = {}
        schemes = [(b"", parameters)]
        for found in _PARAMETER.finditer(message, *line.span(1)):
            if found.lastindex == 1:
                schemes.append((found[1].lower(), parameters := {}))
            else:
                parameters[found[1].decode().lower()] = slice(*found.span(found.lastindex or 0))
        yield from (each for scheme, each in schemes if scheme == b"digest")
