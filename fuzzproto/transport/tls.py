"""tls://HOST:PORT, which is TCP with the TLS layer on each connection."""

import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from fuzzproto.config.settings import Settings
from fuzzproto.extend.model import Model
from fuzzproto.session.model import Session, TlsDetails, recorded_tls
from fuzzproto.transport.base import Connector, Listener, Stream
from fuzzproto.transport.sockets import StreamListener
from fuzzproto.transport.tcp import AcceptedTcpStream, Tcp
from fuzzproto.transport.tls_layer import TlsClient, TlsServer


@dataclass(frozen=True)
class Tls(Tcp):
    recorded: TlsDetails = TlsDetails()  # noqa: RUF009

    scheme = "tls"
    example = "tls://device.lan:443"
    is_encrypted = True

    def for_sessions(self, sessions: Sequence[Session]) -> Self:
        return replace(self, recorded=recorded_tls(sessions))

    def connector(self, settings: Settings) -> Connector:
        return self._connector(settings, ssl.TLSVersion.MAXIMUM_SUPPORTED)

    def quicker_connector(self, settings: Settings) -> Connector:
        """TLS 1.2 resumes a session without the key exchange that 1.3 makes each time."""
        return self._connector(settings, ssl.TLSVersion.TLSv1_2)

    def _connector(self, settings: Settings, newest: ssl.TLSVersion) -> Connector:
        connect_plain = super().connector(settings)
        client = TlsClient.of(settings, self.recorded, self.host.partition("%")[0])
        client.context.maximum_version = newest

        def connect() -> Stream:
            layer = client.new_layer()
            stream = connect_plain()
            stream.layer = layer
            return stream

        return connect

    def listener(self, settings: Settings, model: Model | None) -> Listener:
        server = TlsServer.of(settings, self.recorded)

        def accept(sock: socket.socket) -> Stream:
            stream = AcceptedTcpStream(sock)
            stream.layer = server.new_layer()
            return stream

        return StreamListener(self.listening_socket(settings.interface), accept)
