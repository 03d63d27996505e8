"""Ends the client's TLS, and starts our own with the server, so that both agree on one application protocol."""

from collections.abc import Callable
from functools import cache, partial

from fuzzproto.capture.tls.handshake import client_hello_of
from fuzzproto.config.settings import Settings
from fuzzproto.transport.base import Layer
from fuzzproto.transport.proxy.relay_end import RelayEnd
from fuzzproto.transport.tls_layer import TlsClient, TlsServer

_RECORD_HEADER = 5


def is_whole_hello(data: bytes) -> bool:
    """Anything else than a handshake counts as whole, so that it fails at once."""
    return not data.startswith(b"\x16") or len(data) >= _RECORD_HEADER + int.from_bytes(
        data[3:_RECORD_HEADER].ljust(2, b"\xff")
    )


class TlsBridge:
    def __init__(self, settings: Settings, host: str, own_certificate: str | None) -> None:
        """`settings` are for the side toward the server."""
        self._settings = settings
        self._client = cache(partial(TlsClient, settings.sni or host, settings.cert, settings.key))
        self._server = cache(partial(TlsServer, own_certificate, None))
        if settings.cert:
            self._client(())  # a bad file is to be refused before any traffic
        if own_certificate:
            self._server(())

    def start(
        self, client: RelayEnd, hello: bytes, resume: Layer | None, tell: Callable[[str], None], now: float
    ) -> None:
        """The server goes first. `tell` gets the protocol that it has chosen."""
        layer = self._client(self._offer(hello)).new_layer(resume)

        def answer_client(now: float) -> None:
            tell(layer.alpn)
            client.is_reading = True
            client.start_layer(self._server((layer.alpn,) if layer.alpn else ()).new_layer(), now, hello)

        client.hold()
        client.other.on_established = answer_client
        client.other.start_layer(layer, now)

    def _offer(self, hello: bytes) -> tuple[str, ...]:
        """Given the choice, HTTP/1.1 is recorded, since such a recording can be played to any web server."""
        if self._settings.alpn:
            return tuple(self._settings.alpn.split(","))
        offered = client_hello_of(hello[_RECORD_HEADER:]).offered_protocols
        return ("http/1.1",) if "http/1.1" in offered else offered
