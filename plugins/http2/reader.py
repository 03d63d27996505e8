"""Turns the frames that one side has sent into plain ones."""

from hpack import Decoder, HPACKError

from .frames import END_HEADERS, END_STREAM, GRPC_HEAD, HAS_PRIORITY, PADDED, USUAL_FRAME_SIZE, FrameType, Http2Frame
from .headers import header_text, with_body

_LARGEST_HELD = 1 << 20  # bytes of a header list, a body or a message that are gathered into one plain frame
_MOST_HELD = 100  # streams for which that is done at once
_PRIORITY_SIZE, _PROMISE_SIZE = 5, 4


class FrameReader:
    """A plain frame holds a whole header block, a whole body if its size is stated, or one whole gRPC message."""

    def __init__(self) -> None:
        self._decoder = Decoder(max_header_list_size=_LARGEST_HELD)
        self._decoder.max_allowed_table_size = 1 << 32  # our own settings may have allowed any size
        self._first: Http2Frame | None = None  # of a header block that has not ended
        self._block = bytearray()
        self._heads: dict[int, tuple[Http2Frame, int]] = {}  # by stream: headers that wait for a body of this size
        self._data: dict[int, bytearray] = {}
        self._grpc_streams: set[int] = set()

    def read(self, frame: Http2Frame) -> list[Http2Frame]:
        if frame.type == FrameType.DATA:
            return self._read_data(_bare(frame))
        if frame.type in (FrameType.HEADERS, FrameType.PUSH_PROMISE):
            self._first = _bare(frame)
            self._block = bytearray(self._first.payload)
        elif frame.type == FrameType.CONTINUATION and self._first:
            self._block += frame.payload
        else:
            return [*self._release(frame.stream), frame] if frame.ends_stream else [frame]
        is_due = frame.flags & END_HEADERS or len(self._block) > _LARGEST_HELD
        return self._read_block(self._first, bytes(self._block)) if is_due else []

    def _read_block(self, first: Http2Frame, block: bytes) -> list[Http2Frame]:
        self._first, start = None, _PROMISE_SIZE if first.type == FrameType.PUSH_PROMISE else 0
        try:
            fields = [(bytes(name), bytes(value)) for name, value in self._decoder.decode(block[start:], raw=True)]
        except HPACKError:
            fields = []
        named, has_end = dict(fields), first.flags & END_STREAM
        if named.get(b"content-type", b"").startswith(b"application/grpc"):
            self._grpc_streams.add(first.stream)
        length = named.get(b"content-length", b"")
        size = int(length) if length.isdigit() and len(length) < 20 and not (has_end or start) else 0
        has_room = size <= _LARGEST_HELD and len(self._heads) < _MOST_HELD
        is_held = size and has_room and b"expect" not in named and first.stream not in self._grpc_streams
        if size and not is_held:  # it could not follow the mutations of the body, and HTTP/2 does not need it
            fields = [field for field in fields if field[0] != b"content-length"]
        frame = first._replace(flags=first.flags | END_HEADERS, payload=block[:start] + header_text(fields))
        earlier = [] if start else self._release(frame.stream)
        if is_held:
            self._heads[frame.stream] = frame, size
        return earlier if is_held else [*earlier, frame]

    def _read_data(self, frame: Http2Frame) -> list[Http2Frame]:
        stream = frame.stream
        data = self._data.setdefault(stream, bytearray())
        data += frame.payload
        plain: list[Http2Frame] = []
        if stream in self._grpc_streams:
            plain = [Http2Frame(FrameType.DATA, 0, stream, message) for message in _take_messages(data)]
            goes_on = bool(data)
        elif stream in self._heads:
            goes_on = len(data) < self._heads[stream][1]
        else:  # a body of unknown size may be a series of events, so only a full frame promises more
            goes_on = len(frame.payload) >= USUAL_FRAME_SIZE
        if goes_on and (len(data) > _LARGEST_HELD or len(self._data) > _MOST_HELD):
            self._grpc_streams.discard(stream)  # what comes next is not the start of a message
            goes_on = False
        if frame.ends_stream or not goes_on:
            plain += self._release(stream)
        if frame.ends_stream:
            *plain, last = plain or [frame]
            plain.append(last._replace(flags=last.flags | END_STREAM))
        return plain

    def _release(self, stream: int) -> list[Http2Frame]:
        """What has been held back for a stream."""
        data = bytes(self._data.pop(stream, b""))
        if stream in self._heads:
            head, _ = self._heads.pop(stream)
            return [head._replace(payload=with_body(head.payload, data))]
        return [Http2Frame(FrameType.DATA, 0, stream, data)] if data else []


def _bare(frame: Http2Frame) -> Http2Frame:
    """Without padding and priority."""
    payload = frame.payload
    if frame.flags & PADDED and payload:
        payload = payload[1 : max(1, len(payload) - payload[0])]
    if frame.flags & HAS_PRIORITY and frame.type == FrameType.HEADERS:
        payload = payload[_PRIORITY_SIZE:]
    return frame._replace(flags=frame.flags & (END_STREAM | END_HEADERS), payload=payload)


def _take_messages(data: bytearray) -> list[bytes]:
    messages = []
    while len(data) >= GRPC_HEAD.size and (end := GRPC_HEAD.size + GRPC_HEAD.unpack_from(data)[1]) <= len(data):
        messages.append(bytes(data[:end]))
        del data[:end]
    return messages
