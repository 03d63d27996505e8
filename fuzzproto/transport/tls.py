"""tls://HOST:PORT, which is TCP with the TLS layer on each connection."""

import socket
from dataclasses import dataclass
from typing import Self

from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model
from fuzzproto.transport.base import Connector, Listener, Stream
from fuzzproto.transport.sockets import StreamListener
from fuzzproto.transport.tcp import AcceptedTcpStream, Tcp
from fuzzproto.transport.tls_layer import TlsClient, TlsServer


@dataclass(frozen=True)
class Tls(Tcp):
    scheme = "tls"
    example = "tls://device.lan:443"
    is_encrypted = True

    def checked(self, settings: Settings, listening: bool = False) -> Self:
        if settings.key and not settings.cert:
            raise JobError("--key needs the certificate too; add --cert")
        return super().checked(settings, listening)

    def connector(self, settings: Settings) -> Connector:
        connect_plain = super().connector(settings)
        client = TlsClient(settings.sni or self.host.partition("%")[0], settings.cert, settings.key)

        def connect() -> Stream:
            layer = client.new_layer()
            stream = connect_plain()
            stream.layer = layer
            return stream

        return connect

    def listener(self, settings: Settings, model: Model | None) -> Listener:
        server = TlsServer(settings.cert, settings.key)

        def accept(sock: socket.socket) -> Stream:
            stream = AcceptedTcpStream(sock)
            stream.layer = server.new_layer()
            return stream

        return StreamListener(self.listening_socket(settings.interface), accept)
