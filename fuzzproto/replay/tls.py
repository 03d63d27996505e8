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


def _context(settings: TlsSettings) -> ssl.SSLContext:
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


class TlsClient:
    """Resumes its last session where the server allows, since a full handshake costs more than many cases."""

    def __init__(self, settings: TlsSettings, host: str) -> None:
        self.context = _context(settings)
        self.server_name = settings.server_name or host.partition("%")[0]
        self.session: ssl.SSLSession | None = None


class TlsFilter:
    def __init__(self, client: TlsClient) -> None:
        self._client, self._incoming, self._outgoing = client, ssl.MemoryBIO(), ssl.MemoryBIO()
        try:
            self._tls = client.context.wrap_bio(
                self._incoming, self._outgoing, server_hostname=client.server_name, session=client.session
            )
        except ValueError:
            raise JobError(f"'{client.server_name}' is not a valid TLS server name; check --sni") from None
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
        if self.established and not self._tls.session_reused:
            self._client.session = self._tls.session
        return self._outgoing.read()
