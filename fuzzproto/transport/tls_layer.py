"""TLS in memory, for both roles. Fuzzing and the recording proxy both use it."""

import ssl
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from fuzzproto.errors import JobError


class TlsLayer:
    def __init__(
        self,
        wrap: Callable[[ssl.MemoryBIO, ssl.MemoryBIO], ssl.SSLObject],
        on_new_session: Callable[[ssl.SSLSession | None], None] | None = None,
    ) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls, self._on_new_session = wrap(self._incoming, self._outgoing), on_new_session
        self.established = self.ended = False
        self.error = ""

    def decode(self, data: bytes) -> bytes:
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

    def encode(self, data: bytes = b"") -> bytes:
        if data and not self.ended:
            self._tls.write(data)
        return self._outgoing.read()

    def close(self) -> bytes:
        with suppress(ssl.SSLError):
            self._tls.unwrap()
        if self._on_new_session and self.established and not self._tls.session_reused:
            self._on_new_session(self._tls.session)
        return self._outgoing.read()


class TlsClient:
    """Resumes its last session where the server allows, since a full handshake costs more than many cases."""

    def __init__(self, server_name: str, certificate: str | None, key: str | None) -> None:
        self._context, self._server_name = _context(ssl.PROTOCOL_TLS_CLIENT, certificate, key), server_name
        self._session: ssl.SSLSession | None = None

    def new_layer(self) -> TlsLayer:
        return TlsLayer(self._wrap, self._remember)

    def _wrap(self, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO) -> ssl.SSLObject:
        try:
            return self._context.wrap_bio(incoming, outgoing, False, self._server_name, self._session)
        except ValueError:
            raise JobError(f"'{self._server_name}' is not a valid TLS server name; check --sni") from None

    def _remember(self, session: ssl.SSLSession | None) -> None:
        self._session = session


class TlsServer:
    """Without a certificate, it makes up a self-signed one for this job alone."""

    def __init__(self, certificate: str | None, key: str | None) -> None:
        if certificate:
            self._context = _context(ssl.PROTOCOL_TLS_SERVER, certificate, key)
            return
        with tempfile.NamedTemporaryFile(buffering=0) as file:  # ssl reads keys only from files
            file.write(_self_signed())
            self._context = _context(ssl.PROTOCOL_TLS_SERVER, file.name, None)

    def new_layer(self) -> TlsLayer:
        return TlsLayer(lambda incoming, outgoing: self._context.wrap_bio(incoming, outgoing, server_side=True))


def _context(role: int, certificate: str | None, key: str | None) -> ssl.SSLContext:
    """Accepts any certificate, version and cipher: the target is under test, and is often self-signed or old."""
    context = ssl.SSLContext(role)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version = ssl.TLSVersion.TLSv1
    if certificate:
        try:
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise JobError(
                f"cannot load the certificate {certificate} ({error}); "
                "give a PEM certificate, and its unencrypted key in the same file or with --key"
            ) from None
    return context


def _self_signed() -> bytes:
    """A certificate and its key, in PEM."""
    from cryptography import x509  # it takes a while to import
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(365)
    )
    pem = serialization.Encoding.PEM
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    return certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
