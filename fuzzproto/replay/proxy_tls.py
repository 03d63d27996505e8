"""TLS for the two sides of the recording proxy."""

from typing import Any

from OpenSSL import SSL
from twisted.internet.interfaces import IOpenSSLClientConnectionCreator, IOpenSSLServerConnectionCreator
from twisted.protocols.tls import TLSMemoryBIOFactory
from zope.interface import implementer

from fuzzproto.errors import JobError
from fuzzproto.replay.proxy import Wrap
from fuzzproto.replay.tls import TlsSettings, certificate_or_own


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
    with certificate_or_own(certificate) as path:
        return _wrapper(_Connections(_context(path, None)), False, reactor)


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
