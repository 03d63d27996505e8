"""TLS as a filter between the player's bytes and the socket's."""

import ssl
import warnings
from contextlib import suppress
from dataclasses import dataclass

from fuzzproto.errors import JobError


@dataclass(frozen=True, slots=True)
class TlsSettings:
    server_name: str | None = None
    certificate: str | None = None
    key: str | None = None


def client_context(settings: TlsSettings) -> ssl.SSLContext:
    """Accepts any certificate, version and cipher: the target is under test, and is often self-signed or old."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version = ssl.TLSVersion.TLSv1
    if settings.certificate:
        try:
            context.load_cert_chain(settings.certificate, settings.key, password="")
        except OSError as error:
            raise JobError(
                f"cannot load the client certificate {settings.certificate} ({error}); "
                "give a PEM certificate with --cert, and its unencrypted key in the same file or with --key"
            ) from None
    return context


class TlsFilter:
    def __init__(self, context: ssl.SSLContext, server_name: str) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=server_name)
        self.established = self.ended = False
        self.error = ""

    def decrypt(self, data: bytes) -> bytes:
        """Also moves the handshake on. What that has to say comes with the next `encrypt`."""
        self._incoming.write(data)
        plain = []
        try:
            if not self.established:
                self._tls.do_handshake()
                self.established = True
            while piece := self._tls.read(1 << 16):
                plain.append(piece)
            self.ended = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self.ended, self.error = True, (error.reason or str(error)).lower().replace("_", " ")
        return b"".join(plain)

    def encrypt(self, data: bytes = b"") -> bytes:
        if data and not self.ended:
            self._tls.write(data)
        return self._outgoing.read()

    def goodbye(self) -> bytes:
        with suppress(ssl.SSLError):
            self._tls.unwrap()
        return self._outgoing.read()
