"""Sorts TCP segments into connections, and each connection into the turns of its two sides."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from fuzzproto.capture.flow import FIRST_EPHEMERAL_PORT, FIRST_USER_PORT, Closing, Flow, Turn, address
from fuzzproto.capture.packets import Endpoint, Packet
from fuzzproto.capture.tcp_stream import Chunk, Segment, TcpStream
from fuzzproto.session.model import Side, TlsDetails, TransportType

_FIN, _SYN, _RST, _PSH, _ACK = 1, 2, 4, 8, 16
_LATE_PACKET_WINDOW = 1 << 20  # a closed connection's late packets have sequence numbers within this distance


class _TcpConnection:
    __slots__ = ("client", "closed", "opened", "streams", "tls_mark")

    def __init__(self, first: Endpoint, second: Endpoint) -> None:
        self.streams = {first: TcpStream(), second: TcpStream()}
        self.client: Endpoint | None = None
        self.opened: int | None = None
        self.closed: tuple[Endpoint, int] | None = None  # who did so first, and in which frame
        self.tls_mark: tuple[int, str] | None = None  # its frame and its ALPN


class TcpFlows:
    def __init__(self) -> None:
        self._current: dict[tuple[Endpoint, Endpoint], _TcpConnection] = {}
        self._all: list[_TcpConnection] = []
        self.empty: list[Flow] = []  # connections that carried nothing; known once `flows` has ended

    def add(self, packet: Packet, flags: int, frame: int) -> None:
        src, dst, payload, size, _, seq, ack, tls_mark = packet
        if src == dst:
            return
        connection = self._current.get((src, dst))
        if connection is None or ((flags & _SYN or connection.closed) and _is_reuse(connection, packet, flags)):
            connection = self._current[src, dst] = self._current[dst, src] = _TcpConnection(src, dst)
            self._all.append(connection)
        if flags & _RST:
            connection.closed = connection.closed or (src, frame)
            return
        stream, peer = connection.streams[src], connection.streams[dst]
        start, acked = stream.position(seq), None
        if flags & _ACK:
            acked = peer.position(ack)
            if peer.acked is None or acked > peer.acked:
                peer.acked = acked
        if flags & _SYN:
            stream.opened_at = start = start + 1
            connection.opened = connection.opened or frame
            connection.client = (connection.client or dst) if flags & _ACK else src
            if peer.opened_at is None and not peer.segments:
                peer.opened_at = acked
        if size:
            stream.segments.append(Segment(start, frame, payload, size, acked, bool(flags & _PSH)))
        elif tls_mark is not None and not connection.tls_mark:
            connection.tls_mark = frame, tls_mark
        if flags & _FIN:
            connection.closed = connection.closed or (src, frame)
            if stream.closed_at is None:
                stream.closed_at = start + size

    def flows(self) -> Iterator[Flow]:
        servers = {end for item in self._all if item.client for end in item.streams if end != item.client}
        self._current.clear()
        while self._all:  # each connection's segments are freed as its turns are made
            connection = self._all.pop()
            client = connection.client or _likely_client(connection, servers)
            if (flow := _flow(connection, client)).turns:
                yield flow
            elif flow.opened and all(stream.opened_at is not None for stream in connection.streams.values()):
                self.empty.append(flow)


def _flow(connection: _TcpConnection, client: Endpoint) -> Flow:
    server = next(end for end in connection.streams if end != client)
    ends = address(client), address(server)
    ordered = _interleaved(connection.streams[client].chunks(), connection.streams[server].chunks())
    closed = None
    if connection.closed:
        closer, frame = connection.closed
        closed = Closing(Side.CLIENT if closer == client else Side.SERVER, frame)
    if not connection.tls_mark:
        return Flow(TransportType.TCP, *ends, list(_turns(ordered, *ends)), False, connection.opened, closed)
    (frame, alpn), chunks = connection.tls_mark, list(ordered)
    before = list(_turns(((side, chunk) for side, chunk in chunks if chunk.frame < frame), *ends))
    turns = [*before, *_turns(((side, chunk) for side, chunk in chunks if chunk.frame > frame), *ends)]
    details = TlsDetails(not before, alpn)
    return Flow(TransportType.TCP, *ends, turns, False, connection.opened, closed, len(before), details, frame)


def _is_reuse(connection: _TcpConnection, packet: Packet, flags: int) -> bool:
    """Whether the packet starts a new connection between the same two ports."""
    stream = connection.streams[packet.src]
    if not flags & _SYN:
        return not flags & _RST and stream.distance(packet.seq) > _LATE_PACKET_WINDOW
    return not stream.opens_with(packet.seq + 1) or bool(connection.closed and not flags & _ACK and stream.segments)


def _likely_client(connection: _TcpConnection, servers: set[Endpoint]) -> Endpoint:
    """Without a handshake, goes by the capture's other connections, then by the ports, then by who spoke first."""
    first, second = connection.streams
    for one, other in ((first, second), (second, first)):
        (_, one_port), (_, other_port) = one, other
        lower_port = any(other_port < limit <= one_port for limit in (FIRST_USER_PORT, FIRST_EPHEMERAL_PORT))
        if other in servers or (lower_port and one not in servers):
            return one
    first_frames = {end: stream.segments[0].frame for end, stream in connection.streams.items() if stream.segments}
    return min(first_frames, key=first_frames.__getitem__, default=first)


def _interleaved(from_client: list[Chunk], from_server: list[Chunk]) -> Iterator[tuple[Side, Chunk]]:
    """Merges the two directions: bytes follow those that they acknowledge, or else keep the capture's order."""
    left = right = 0
    while left < len(from_client) and right < len(from_server):
        request, reply = from_client[left], from_server[right]
        client_acked = request.acked is not None and request.acked > reply.start
        server_acked = reply.acked is not None and reply.acked > request.start
        if server_acked if client_acked != server_acked else request.ready <= reply.ready:
            yield Side.CLIENT, request
            left += 1
        else:
            yield Side.SERVER, reply
            right += 1
    yield from ((Side.CLIENT, chunk) for chunk in from_client[left:])
    yield from ((Side.SERVER, chunk) for chunk in from_server[right:])


def _turns(chunks: Iterator[tuple[Side, Chunk]], client: str, server: str) -> Iterator[Turn]:
    for sender, group in groupby(chunks, itemgetter(0)):
        parts: list[bytes] = []
        frames: list[tuple[int, int]] = []
        size = missing = 0
        for _, chunk in group:
            if not frames or not (missing or chunk.missing):
                frames.append((size, chunk.frame))
            if missing or chunk.missing:
                missing += chunk.missing + len(chunk.data)  # what follows a hole has no known place in the message
            else:
                parts.append(chunk.data)
                size += len(chunk.data)
        src, dst = (client, server) if sender is Side.CLIENT else (server, client)
        yield Turn(sender, src, dst, b"".join(parts), tuple(frames), missing)
