"""Sorts UDP datagrams into exchanges, also when a request is broadcast or its answer comes from another port."""

from collections.abc import Iterator
from dataclasses import dataclass

from fuzzproto.capture.flow import FIRST_EPHEMERAL_PORT, FIRST_USER_PORT, Flow, Turn, address
from fuzzproto.capture.packets import Endpoint, Packet
from fuzzproto.session.model import Side, TransportType


@dataclass(slots=True)
class _Exchange:
    client: Endpoint
    server: Endpoint
    flow: Flow
    answered: bool = False


class UdpFlows:
    def __init__(self) -> None:
        self._known: dict[tuple[Endpoint, Endpoint], tuple[_Exchange, Side]] = {}
        self._latest_of: dict[Endpoint, _Exchange] = {}  # by client
        self._broadcasts: dict[tuple[int, int], _Exchange] = {}  # by client port and server port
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

    def _related(self, src: Endpoint, dst: Endpoint) -> tuple[_Exchange, Side] | None:
        """The exchange that a datagram between two new endpoints continues."""
        asked = self._latest_of.get(dst)
        if asked and (_is_group(asked.server[0]) or (asked.server[0] == src[0] and not asked.answered)):
            return asked, Side.SERVER
        # A client that has no address yet is answered at its future one, or by broadcast.
        shouted = self._broadcasts.get((dst[1], src[1]))
        if shouted and src[1] != dst[1] and (not any(shouted.client[0]) or _is_group(dst[0])):
            return shouted, Side.SERVER
        return None

    def _start(self, src: Endpoint, dst: Endpoint) -> tuple[_Exchange, Side]:
        # Clients use low ports too (NFS, DHCP), so only a datagram to an ephemeral port is taken for a reply.
        is_reply = src[1] < FIRST_USER_PORT and dst[1] >= FIRST_EPHEMERAL_PORT and not _is_group(dst[0])
        client, server = (dst, src) if is_reply else (src, dst)
        exchange = _Exchange(client, server, Flow(TransportType.UDP, address(client), address(server), []))
        self._all.append(exchange.flow)
        self._latest_of[client] = exchange
        if _is_group(server[0]):
            self._broadcasts[client[1], server[1]] = exchange
        return exchange, Side.SERVER if is_reply else Side.CLIENT


def _is_group(host: bytes) -> bool:
    """Multicast or broadcast. A subnet's broadcast address can only be guessed, from its last byte."""
    return host[0] == 0xFF if len(host) == 16 else host[0] >= 224 or host[3] == 0xFF
