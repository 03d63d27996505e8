"""HTTP Digest authentication (RFC 7616) for a recorded client. The password is in FUZZPROTO_DIGEST_PASSWORD."""

import hashlib
import re

from fuzzproto import Outgoing, Plugin

_HASHES = {b"SHA-256": "sha256", b"SHA-512-256": "sha512_256"}


class Digest(Plugin):
    computes = ("nonce", "opaque", "uri", "response")

    def __init__(self) -> None:
        self._challenge: dict[str, bytes] = {}
        self._has_signed = False

    def fields(self, message: bytes) -> dict[str, slice]:
        return {name: where for name, where in _parameters(message, b"Authorization").items() if name in self.computes}

    def received(self, message: bytes) -> None:
        challenge = {name: message[where] for name, where in _parameters(message, b"WWW-Authenticate").items()}
        if challenge and self._has_signed and not self._challenge:
            self.resend()  # the recording had its challenge on another connection
        elif challenge and self._has_signed:
            self.reject("the login was refused; check FUZZPROTO_DIGEST_PASSWORD")
        self._challenge = challenge or self._challenge

    def compute(self, name: str, leg: Outgoing) -> bytes:
        request = bytes(leg)
        method, target, *_ = *request.split(b" ", 2), b""
        if name != "response":
            return target if name == "uri" else self._challenge.get(name, leg[name])
        self._has_signed = True
        said = {key: request[where] for key, where in _parameters(request, b"Authorization").items()}
        algorithm = said.get("algorithm", b"").upper()

        def digest(*parts: bytes) -> bytes:
            return (
                hashlib.new(_HASHES.get(algorithm.removesuffix(b"-SESS"), "md5"), b":".join(parts)).hexdigest().encode()
            )

        def values(*keys: str) -> list[bytes]:
            return [said.get(key, b"") for key in keys]

        user = digest(*values("username", "realm"), self.secret("DIGEST_PASSWORD"))
        user = digest(user, *values("nonce", "cnonce")) if algorithm.endswith(b"-SESS") else user
        fresh = values("nonce", "nc", "cnonce", "qop") if "qop" in said else values("nonce")
        return digest(user, *fresh, digest(method, *values("uri")))


def _parameters(message: bytes, header: bytes) -> dict[str, slice]:
    line = re.search(rb"(?im)^%s: *Digest (.*)" % header, message)
    pairs = re.compile(rb'\b(\w{1,20})=(?:"([^"]*)"|([^\s,"]+))').finditer(message, *line.span(1)) if line else ()
    return {pair[1].decode().lower(): slice(*pair.span(pair.lastindex or 0)) for pair in pairs}
