"""TLS as a filter between the player's bytes and the socket's."""

import ssl
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from fuzzproto.errors import JobError


@dataclass(frozen=True, slots=True)
class TlsSettings:
    server_name: str | None = None
    certificate: str | None = None
    key: str | None = None


def _context(settings: TlsSettings, is_server: bool = False) -> ssl.SSLContext:
    """Accepts any certificate, version and cipher: the target is under test, and is often self-signed or old."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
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
                f"cannot load the certificate {settings.certificate} ({error}); "
                "give a PEM certificate with --cert, and its unencrypted key in the same file or with --key"
            ) from None
    return context


@contextmanager
def certificate_or_own(certificate: str | None) -> Iterator[str]:
    """The given file, or else a self-signed certificate with its key, made up for this job alone."""
    if certificate:
        yield certificate
        return
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(365)
    )
    pem = serialization.Encoding.PEM
    with tempfile.NamedTemporaryFile(buffering=0) as file:  # ssl reads keys only from files
        file.write(builder.sign(key, hashes.SHA256()).public_bytes(pem))
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        yield file.name


class TlsServer:
    server_name = None

    def __init__(self, settings: TlsSettings) -> None:
        with certificate_or_own(settings.certificate) as certificate:
            self.context = _context(replace(settings, certificate=certificate), is_server=True)


class TlsClient:
    """Resumes its last session where the server allows, since a full handshake costs more than many cases."""

    def __init__(self, settings: TlsSettings, host: str) -> None:
        self.context = _context(settings)
        self.server_name = settings.server_name or host.partition("%")[0]
        self.session: ssl.SSLSession | None = None


class TlsFilter:
    def __init__(self, role: TlsClient | TlsServer) -> None:
        self._client = client = role if isinstance(role, TlsClient) else None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        try:
            self._tls = role.context.wrap_bio(
                self._incoming, self._outgoing, not client, role.server_name, client.session if client else None
            )
        except ValueError:
            raise JobError(f"'{role.server_name}' is not a valid TLS server name; check --sni") from None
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
        if self._client and self.established and not self._tls.session_reused:
            self._client.session = self._tls.session
        return self._outgoing.read()
