"""TLS for the two sides of the recording proxy."""

from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from OpenSSL import SSL
from twisted.internet.interfaces import IOpenSSLClientConnectionCreator, IOpenSSLServerConnectionCreator
from twisted.protocols.tls import TLSMemoryBIOFactory
from zope.interface import implementer

from fuzzproto.errors import JobError
from fuzzproto.replay.proxy import Wrap
from fuzzproto.replay.tls import TlsSettings


@implementer(IOpenSSLClientConnectionCreator, IOpenSSLServerConnectionCreator)
class _Connections:
    def __init__(self, context: SSL.Context, server_name: str | None = None) -> None:
        self._context, self._server_name = context, server_name

    def serverConnectionForTLS(self, tlsProtocol: Any) -> SSL.Connection:
        connection = SSL.Connection(self._context)
        if self._server_name:
            connection.set_tlsext_host_name(self._server_name.encode("idna"))
        return connection

    clientConnectionForTLS = serverConnectionForTLS


def toward_client(reactor: Any, certificate: str | None) -> Wrap:
    """Without a certificate, one is made up for this recording alone."""
    context = _context(certificate, None)
    if certificate is None:
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
        builder = x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(7)
        )
        context.use_certificate(builder.sign(key, hashes.SHA256()))
        context.use_privatekey(key)
    return _wrapper(_Connections(context), False, reactor)


def toward_server(reactor: Any, settings: TlsSettings, host: str) -> Wrap:
    is_address = ":" in host or host.replace(".", "").isdigit()
    name = settings.server_name or (None if is_address else host)
    return _wrapper(_Connections(_context(settings.certificate, settings.key), name), True, reactor)


def _wrapper(connections: Any, is_client: bool, reactor: Any) -> Wrap:
    return lambda factory: TLSMemoryBIOFactory(connections, is_client, factory, reactor)


def _context(certificate: str | None, key: str | None) -> SSL.Context:
    """Like the fuzzer's own, it checks no certificate and accepts old versions."""
    context = SSL.Context(SSL.TLS_METHOD)
    context.set_cipher_list(b"DEFAULT:@SECLEVEL=0")
    context.set_min_proto_version(SSL.TLS1_VERSION)
    if certificate:
        try:
            context.use_certificate_chain_file(certificate)
            context.use_privatekey_file(key or certificate)
        except SSL.Error:
            raise JobError(
                f"cannot load {certificate}; it must hold a PEM certificate, and the unencrypted key"
            ) from None
    return context
