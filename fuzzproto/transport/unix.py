"""unix://PATH"""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model
from fuzzproto.session.model import Session, TransportType
from fuzzproto.transport.base import Connector, Listener, Stream, Transport
from fuzzproto.transport.socket_tables import has_unix_listener
from fuzzproto.transport.sockets import (
    AcceptedStream,
    DatagramListener,
    SocketStream,
    StreamListener,
    listening_socket,
    new_socket,
    start_connecting,
    transaction_key,
)


@dataclass(frozen=True)
class Unix(Transport):
    path: str
    is_datagram_socket: bool = False

    scheme = "unix"
    example = "unix:///run/app.sock"
    is_shared_by_copies = True

    @classmethod
    def parse(cls, rest: str) -> Self:
        if not rest.startswith("//") or rest == "//":
            raise ValueError("the socket's path after unix://")
        return cls(rest.removeprefix("//"))

    def __str__(self) -> str:
        return f"unix://{self.path}"

    @property
    def datagrams(self) -> bool:
        return self.is_datagram_socket

    def for_sessions(self, sessions: Sequence[Session]) -> Self:
        return replace(self, is_datagram_socket=all(each.transport is TransportType.UDP for each in sessions))

    def checked(self, settings: Settings, listening: bool = False) -> Self:
        if not hasattr(socket, "AF_UNIX"):
            raise JobError(f"this system has no unix sockets, so {self} cannot be reached; use tcp://")
        return super().checked(settings, listening)

    def connector(self, settings: Settings) -> Connector:
        def connect() -> Stream:
            sock = new_socket(socket.AF_UNIX, socket.SOCK_DGRAM if self.datagrams else socket.SOCK_STREAM, self)
            if self.datagrams:
                sock.bind("")  # an address of our own, for the replies
            start_connecting(sock, self.path, self)
            return SocketStream(sock, self.datagrams)

        return connect

    def listener(self, settings: Settings, model: Model | None) -> Listener:
        sock = listening_socket(socket.AF_UNIX, self.path, self)
        if self.datagrams:
            return DatagramListener(sock, partial(transaction_key, model))
        return StreamListener(sock, AcceptedStream)

    def for_launch(self, last: Transport | None) -> Self:
        if last and Path(self.path).is_socket() and not self.is_taken():
            Path(self.path).unlink()  # the dead target's own
        return self

    def is_taken(self) -> bool:
        return has_unix_listener("self", Path(self.path), self.datagrams)

    def is_ready(self, process: int) -> bool:
        return has_unix_listener(str(process), Path(self.path), self.datagrams)
