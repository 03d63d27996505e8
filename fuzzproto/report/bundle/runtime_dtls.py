"""DTLS for either role, behind the calls of a datagram socket. Standalone scripts for dtls:// embed this file."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from fuzzproto.transport.dtls_layer import DtlsContext, DtlsLayer, PreSharedKey

HANDSHAKE_SECONDS = 5


def secret(variable: str) -> bytes:
    if not (file := os.environ.get(f"{variable}_FILE")):
        return os.fsencode(os.environ.get(variable, ""))
    content = Path(file).read_bytes()
    with suppress(UnicodeDecodeError):
        return content.decode("utf-8-sig").rstrip("\r\n").encode()
    return content


def dtls_context(is_server: bool, certificate: str | None, alpn: str, server_name: str = "") -> DtlsContext:
    key = secret("FUZZPROTO_PSK")
    if is_server and not key and not certificate:
        raise ValueError("DTLS needs --cert, or a pre-shared key in FUZZPROTO_PSK")
    psk = PreSharedKey(key, secret("FUZZPROTO_PSK_IDENTITY")) if key else None
    context = DtlsContext(is_server, psk, [name for name in alpn.split(",") if name], server_name)
    if certificate:
        context.use_certificate(certificate)
    return context


class DtlsSocket:
    def __init__(self, sock: socket.socket, peer: Any, context: DtlsContext) -> None:
        """Completes the handshake, or raises OSError."""
        self._sock, self._peer, self._layer = sock, peer, DtlsLayer(context)
        self.family, self._timeout = sock.family, 0.0
        self._early = self._layer.decode(b"")
        deadline = time.monotonic() + HANDSHAKE_SECONDS
        try:
            while not self._layer.established:
                self._early = self._step(deadline)
            self._transmit(self._layer.encode())
        except OSError as error:
            sock.close()
            problem = self._layer.error or error.strerror or "the DTLS handshake did not finish"
            raise type(error)(f"{problem}; check FUZZPROTO_PSK and FUZZPROTO_PSK_IDENTITY, or --cert") from None

    def settimeout(self, timeout: float) -> None:
        self._timeout = timeout

    def sendto(self, data: bytes, address: Any) -> None:
        self._transmit(self._layer.encode(data))

    def recvfrom(self, size: int) -> tuple[bytes, Any]:
        deadline = time.monotonic() + self._timeout
        data, self._early = self._early or self._layer.decode(b""), b""
        while not data:
            data = self._step(deadline)
        return data, self._peer

    def close(self) -> None:
        with suppress(OSError):
            self._transmit(self._layer.close())
        self._sock.close()

    def _step(self, deadline: float) -> bytes:
        """Sends what is due, and waits for one datagram or for the time to send again."""
        layer = self._layer
        self._transmit(layer.retransmit())
        if layer.ended:
            raise ConnectionResetError
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._sock.settimeout(min(left, layer.timer() or left))
        with suppress(TimeoutError):
            data, sender = self._sock.recvfrom(1 << 16)
            return layer.decode(data) if sender[:2] == self._peer[:2] else b""
        return b""

    def _transmit(self, packets: list[bytes]) -> None:
        for packet in packets:
            self._sock.sendto(packet, self._peer)
