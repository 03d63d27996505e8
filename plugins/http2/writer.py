"""Turns plain frames into those that are sent, within the peer's settings and flow control."""

from collections import Counter, deque

from hpack import Encoder

from .frames import (
    ACK,
    END_HEADERS,
    END_STREAM,
    LARGEST_31_BITS,
    PREFACE,
    SETTING,
    USUAL_FRAME_SIZE,
    FrameType,
    Http2Frame,
    Http2Setting,
    window_update,
)
from .headers import header_fields, split_body
from .quirks import HUFFMAN, block_with_quirk, continued, frames_with_quirk, preface_with_quirk

_USUAL_WINDOW, _USUAL_TABLE_SIZE = 65_535, 4096
_LEAST_UPDATE = 4096  # bytes that we take before we give their window back, unless our window is smaller
_PING_SIZE = 8
_LONGEST_HUFFMAN = 4096  # the library's time grows with the square of the size


class FrameWriter:
    def __init__(self, is_client: bool) -> None:
        self._preface = PREFACE if is_client else b""
        self._encoder = Encoder()
        self._largest_frame, self._initial_window = USUAL_FRAME_SIZE, _USUAL_WINDOW
        self._credit = Counter[int]()  # by stream: the peer's updates less what we have sent
        self._taken, self._least_update = Counter[int](), _LEAST_UPDATE
        self._reset_streams: set[int] = set()
        self._waiting = deque[Http2Frame]()  # DATA that has no window yet, and all after it
        self._answers: list[Http2Frame] = []
        self.has_sent_settings = self._has_opened = False

    def write(self, plain: Http2Frame) -> None:
        frames, self._preface = [plain], self._preface and preface_with_quirk(self._preface, plain.quirk)
        if plain.type in (FrameType.HEADERS, FrameType.PUSH_PROMISE):
            frames = self._header_frames(plain)
        self._waiting += frames_with_quirk(frames, plain.quirk)
        if plain.type == FrameType.SETTINGS:
            window = _settings(plain).get(Http2Setting.INITIAL_WINDOW_SIZE, _USUAL_WINDOW)
            self.has_sent_settings, self._least_update = True, max(1, min(self._least_update, window // 2))

    def _header_frames(self, plain: Http2Frame) -> list[Http2Frame]:
        start = 4 if plain.type == FrameType.PUSH_PROMISE else 0
        text, body = split_body(plain.payload[start:])
        is_coded = plain.quirk == HUFFMAN and len(text) <= _LONGEST_HUFFMAN
        block = block_with_quirk(self._encoder.encode(header_fields(text), huffman=is_coded), plain.quirk)
        head = plain._replace(payload=plain.payload[:start] + block)
        if body is None:
            return continued(head, self._largest_frame)
        data = Http2Frame(FrameType.DATA, plain.flags & ~END_HEADERS, plain.stream, body)
        return [*continued(head._replace(flags=plain.flags & ~END_STREAM), self._largest_frame), data]

    def heed(self, frame: Http2Frame) -> None:
        """Takes note of a frame from the peer, as it was on the wire, and answers it if it asks for that."""
        if frame.type == FrameType.SETTINGS and not frame.flags & ACK:
            self._apply(_settings(frame))
            self._answers.append(Http2Frame(FrameType.SETTINGS, ACK, 0))
        elif frame.type == FrameType.PING and not frame.flags & ACK:
            self._answers.append(frame._replace(flags=ACK, payload=frame.payload[:_PING_SIZE]))
        elif frame.type == FrameType.WINDOW_UPDATE:
            self._credit[frame.stream] += int.from_bytes(frame.payload[:4]) & LARGEST_31_BITS
        elif frame.type == FrameType.RST_STREAM:
            self._reset_streams.add(frame.stream)
        elif frame.type == FrameType.DATA:
            for stream in {0} if frame.ends_stream else {0, frame.stream}:
                self._taken[stream] += len(frame.payload)
                if self._taken[stream] >= self._least_update:
                    self._answers.append(window_update(stream, self._taken.pop(stream)))

    def _apply(self, settings: dict[int, int]) -> None:
        table_size = min(settings.get(Http2Setting.HEADER_TABLE_SIZE, _USUAL_TABLE_SIZE), _USUAL_TABLE_SIZE)
        if table_size < self._encoder.header_table_size:
            self._encoder.header_table_size = table_size
        self._initial_window = settings.get(Http2Setting.INITIAL_WINDOW_SIZE, self._initial_window)
        self._largest_frame = max(settings.get(Http2Setting.MAX_FRAME_SIZE, self._largest_frame), USUAL_FRAME_SIZE)

    def take(self) -> bytes:
        """All that may be sent now.

        Our settings must be the first frame, so answers wait for them. Later, answers go first, since the peer's new
        settings may count only once we have acknowledged them.
        """
        frames: list[Http2Frame] = []
        if self._has_opened:
            frames, self._answers = self._answers, []
        while self._waiting and (frame := self._next_frame()):
            frames.append(frame)
        if self.has_sent_settings:
            frames, self._answers, self._has_opened = frames + self._answers, [], True
        if not frames:
            return b""
        preface, self._preface = self._preface, b""
        return preface + b"".join(frame.on_wire() for frame in frames)

    def _next_frame(self) -> Http2Frame | None:
        frame = self._waiting[0]
        if frame.type != FrameType.DATA:
            return self._waiting.popleft()
        window = min(_USUAL_WINDOW + self._credit[0], self._initial_window + self._credit[frame.stream])
        size = max(0, min(window, self._largest_frame, len(frame.payload)))
        if size == len(frame.payload) or frame.stream in self._reset_streams:  # the peer wants no more of it
            self._waiting.popleft()
        elif size:
            self._waiting[0] = frame._replace(payload=frame.payload[size:])
            frame = frame._replace(flags=frame.flags & ~END_STREAM, length_error=0)
        else:
            return None
        self._credit.subtract({0: size, frame.stream: size})
        return frame._replace(payload=frame.payload[:size])


def _settings(frame: Http2Frame) -> dict[int, int]:
    whole = len(frame.payload) - len(frame.payload) % SETTING.size
    return dict(SETTING.iter_unpack(frame.payload[:whole]))
