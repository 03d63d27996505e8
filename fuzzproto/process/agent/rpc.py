"""The connection between a fuzzer and an agent: one JSON value on each line."""

import json
import socket
from typing import Any

VERSION = 1
SECRET_VARIABLE = "FUZZPROTO_SECRET"
_LONGEST_LINE = 1 << 25


class RpcChannel:
    def __init__(self, sock: socket.socket) -> None:
        self.sock, self._reader = sock, sock.makefile("rb")
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, value: object) -> None:
        self.sock.sendall(json.dumps(value).encode() + b"\n")

    def receive(self) -> Any:
        line = self._reader.readline(_LONGEST_LINE)
        if not line.endswith(b"\n"):
            raise ConnectionError(0, "the connection was closed")
        return json.loads(line)

    def close(self) -> None:
        self._reader.close()
        self.sock.close()
