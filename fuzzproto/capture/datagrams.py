"""Sorts datagrams into exchanges, also when a request is broadcast or its answer comes from another port."""

from collections.abc import Iterator
from dataclasses import dataclass

from fuzzproto.capture.flow import FIRST_EPHEMERAL_PORT, FIRST_USER_PORT, Flow, Turn, address
from fuzzproto.capture.packets import Endpoint, Packet
from fuzzproto.session.model import Side, TransportType


@dataclass(slots=True)
class _DatagramExchange:
    client: Endpoint
    server: Endpoint
    flow: Flow
    answered: bool = False


class DatagramFlows:
    """For UDP, and for raw traffic, which has its EtherType or IP protocol in the place of both ports."""

    def __init__(self, transport: TransportType) -> None:
        self._transport = transport
        self._known: dict[tuple[Endpoint, Endpoint], tuple[_DatagramExchange, Side]] = {}
        self._latest_of: dict[Endpoint, _DatagramExchange] = {}  # by client
        self._broadcasts: dict[tuple[int, int], _DatagramExchange] = {}  # by client port and server port
        self._all: list[Flow] = []

    def add(self, packet: Packet, frame: int) -> None:
        src, dst = packet.src, packet.dst
        if not packet.size:
            return
        if (src, dst) not in self._known:
            exchange, side = self._known[src, dst] = self._related(src, dst) or self._start(src, dst)
            self._known.setdefault((dst, src), (exchange, side.other))
        exchange, side = self._known[src, dst]
        exchange.answered = exchange.answered or side is Side.SERVER
        missing = packet.size - len(packet.payload)
        exchange.flow.turns.append(Turn(side, address(src), address(dst), packet.payload, ((0, frame),), missing))

    def flows(self) -> Iterator[Flow]:
        return iter(self._all)

    def _related(self, src: Endpoint, dst: Endpoint) -> tuple[_DatagramExchange, Side] | None:
        """The exchange that a datagram between two new endpoints continues."""
        (src_host, src_port), (dst_host, dst_port) = src, dst
        if latest := self._latest_of.get(dst):
            server_host, _ = latest.server
            if _is_multicast_or_broadcast(server_host) or (server_host == src_host and not latest.answered):
                return latest, Side.SERVER
        # A client that has no address yet is answered at its future one, or by broadcast.
        if (broadcast := self._broadcasts.get((dst_port, src_port))) and src_port != dst_port:
            client_host, _ = broadcast.client
            if not any(client_host) or _is_multicast_or_broadcast(dst_host):
                return broadcast, Side.SERVER
        return None

    def _start(self, src: Endpoint, dst: Endpoint) -> tuple[_DatagramExchange, Side]:
        # Clients use low ports too (NFS, DHCP), so only a datagram to an ephemeral port is taken for a reply.
        (_, src_port), (dst_host, dst_port) = src, dst
        is_reply = (
            src_port < FIRST_USER_PORT and dst_port >= FIRST_EPHEMERAL_PORT and not _is_multicast_or_broadcast(dst_host)
        )
        client, server = (dst, src) if is_reply else (src, dst)
        exchange = _DatagramExchange(client, server, Flow(self._transport, address(client), address(server), []))
        self._all.append(exchange.flow)
        self._latest_of[client] = exchange
        (_, client_port), (server_host, server_port) = client, server
        if _is_multicast_or_broadcast(server_host):
            self._broadcasts[client_port, server_port] = exchange
        return exchange, Side.SERVER if is_reply else Side.CLIENT


def _is_multicast_or_broadcast(host: bytes) -> bool:
    """A subnet's broadcast address can only be guessed, from its last byte."""
    if len(host) == 6:
        return bool(host[0] & 1)
    return host[0] == 0xFF if len(host) == 16 else host[0] >= 224 or host[3] == 0xFF
