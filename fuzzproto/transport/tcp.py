"""tcp://HOST:PORT"""

import socket
from dataclasses import dataclass

from fuzzproto.config.settings import Settings
from fuzzproto.extend.model import Model
from fuzzproto.transport.base import Connector, Listener, Stream
from fuzzproto.transport.ip import RESET_ON_CLOSE, IpTransport, bind_source
from fuzzproto.transport.sockets import IS_LINUX, SocketStream, StreamListener, new_socket, start_connecting


class TcpSocketStream(SocketStream):
    def acknowledge(self) -> None:
        """A peer that uses Nagle's algorithm holds the rest of its reply until we do."""
        if IS_LINUX:
            self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def close(self, peer_has_closed: bool) -> None:
        """Leaves neither side in TIME_WAIT, which would use up our ports, or keep the target from binding again."""
        try:
            if peer_has_closed:
                self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
            elif IS_LINUX:  # a reset only once the peer has acknowledged everything, the FIN too
                self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, -1)
        except OSError:  # not `suppress`, which costs as much as the call
            pass
        self.sock.close()


class AcceptedTcpStream(TcpSocketStream):
    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self, peer_has_closed: bool) -> None:
        if peer_has_closed:
            super().close(peer_has_closed)
        else:
            self.close_gently()


@dataclass(frozen=True)
class Tcp(IpTransport):
    scheme = "tcp"
    example = "tcp://127.0.0.1:8080"

    def connector(self, settings: Settings) -> Connector:
        family, kind, peer, source = int(self.family), int(socket.SOCK_STREAM), self.peer, self.source
        has_fixed_port = bool(source and source.port)

        def connect() -> Stream:
            sock = new_socket(family, kind, self)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if source:
                bind_source(sock, source)
            start_connecting(sock, peer, self, has_fixed_port)
            return TcpSocketStream(sock)

        return connect

    def listener(self, settings: Settings, model: Model | None) -> Listener:
        return StreamListener(self.listening_socket(settings.interface), AcceptedTcpStream)
