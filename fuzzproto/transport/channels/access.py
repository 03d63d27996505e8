"""What the conversations of one job share to open their channels."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

from fuzzproto.config.settings import Settings
from fuzzproto.session.model import Session, recorded_tls
from fuzzproto.transport.base import Connector, Hosts, Transport
from fuzzproto.transport.tls_layer import TlsClient, TlsServer


class ChannelAccess:
    def __init__(
        self, transport: Transport, settings: Settings, sessions: Sequence[Session], connect: Connector | None = None
    ) -> None:
        """Without `connect`, we are the server."""
        self.connect, self.is_exclusive = connect, transport.is_exclusive
        self.hosts: Callable[[str | None], Hosts | None] = cache(transport.hosts)
        self._settings, self._tls = settings, recorded_tls(sessions)

    @cached_property
    def tls_client(self) -> TlsClient:
        return TlsClient.of(self._settings, self._tls)

    @cached_property
    def tls_server(self) -> TlsServer:
        return TlsServer.of(self._settings, self._tls)
