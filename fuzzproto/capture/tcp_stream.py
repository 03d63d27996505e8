"""One direction of a TCP connection: segments in any order become bytes in order, with the holes marked."""

import heapq
from typing import NamedTuple

_WRAP = 1 << 32
_HALF = 1 << 31


class Segment(NamedTuple):
    """`start` and `acked` are positions: sequence numbers that no longer wrap."""

    start: int
    frame: int
    data: bytes
    size: int
    acked: int | None
    pushed: bool


class Chunk(NamedTuple):
    """The next bytes of the stream, or the next hole. `ready` is the frame that made them readable."""

    start: int
    data: bytes
    missing: int
    frame: int
    ready: int
    acked: int | None


class TcpStream:
    __slots__ = ("_latest", "acked", "closed_at", "opened_at", "segments")

    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self.opened_at: int | None = None  # the position of the first byte, known from the handshake
        self.closed_at: int | None = None  # the position of the FIN
        self.acked: int | None = None  # the furthest that the peer has acknowledged
        self._latest: int | None = None

    def position(self, number: int) -> int:
        """The position nearest to the last one seen that has this sequence number."""
        latest = self._latest
        self._latest = number if latest is None else latest + (number - latest + _HALF) % _WRAP - _HALF
        return self._latest

    def distance(self, number: int) -> int:
        return 0 if self._latest is None else abs((number - self._latest + _HALF) % _WRAP - _HALF)

    def opens_with(self, number: int) -> bool:
        """Whether a handshake that puts the first byte at this sequence number belongs to this stream."""
        if self.opened_at is not None:
            return (self.opened_at - number) % _WRAP == 0
        return self.distance(number) < 1 << 16

    def chunks(self) -> list[Chunk]:
        """Reassembles the stream as the receiver did, so the first copy of each byte wins."""
        segments = self.segments
        if self.opened_at is None:
            segments = _without_leading_keep_alives(segments)
        if self.closed_at is not None:
            segments = [segment for segment in segments if segment.start < self.closed_at]
        if not segments:
            return []  # a capture of one direction only is not a damaged one
        end = min(segment.start for segment in segments) if self.opened_at is None else self.opened_at
        chunks: list[Chunk] = []
        waiting: list[Segment] = []

        def take(segment: Segment, ready: int) -> None:
            nonlocal end
            if data := segment.data[end - segment.start :]:
                chunks.append(Chunk(end, data, 0, segment.frame, ready, segment.acked))
                end += len(data)

        for arrival in segments:
            if arrival.start > end:
                heapq.heappush(waiting, arrival)
                continue
            take(arrival, arrival.frame)
            while waiting and waiting[0].start <= end:
                take(heapq.heappop(waiting), arrival.frame)
        if waiting or any(len(segment.data) < segment.size for segment in segments):
            end = _reassemble_past_holes(sorted(segments), end, chunks)
        sent = self.closed_at if self.closed_at is not None else (self.acked or 0) - 1  # the last ack may be a FIN's
        if sent > end + 1 or (sent > end and self.closed_at is not None):
            last = segments[-1]
            chunks.append(Chunk(end, b"", sent - end, last.frame, last.frame, None))
        return chunks


def _reassemble_past_holes(ordered: list[Segment], end: int, chunks: list[Chunk]) -> int:
    """Appends the chunks from the first hole on, and returns the position reached."""
    for index, (start, frame, data, size, acked, _) in enumerate(ordered):
        if start > end:
            chunks.append(Chunk(end, b"", start - end, frame, frame, None))
            end = start
        if rest := data[end - start :]:
            chunks.append(Chunk(end, rest, 0, frame, frame, acked))
            end += len(rest)
        until = min(start + size, ordered[index + 1].start) if index + 1 < len(ordered) else start + size
        if until > end:
            chunks.append(Chunk(end, b"", until - end, frame, frame, acked))
            end = until
    return end


def _without_leading_keep_alives(segments: list[Segment]) -> list[Segment]:
    """A capture that starts on an idle connection may start with a keep-alive's garbage byte, which is not pushed."""
    if not segments:
        return segments
    first = min(segment.start for segment in segments)
    return [segment for segment in segments if segment.start > first or segment.size > 1 or segment.pushed]
