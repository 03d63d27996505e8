"""HTTP/2 (RFC 9113) and gRPC, for either side.

The legs are the frames that carry meaning, in plain form. What only keeps the connection going is sent as it falls due.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from fuzzproto import Outgoing, Plugin, Sender

from . import quirks
from .defects import server_defect
from .frames import (
    ACK,
    PREFACE,
    WIRE_HEAD,
    FrameType,
    Http2Frame,
    plain_frame,
    plain_frames,
    streams_with_headers,
    wire_frame,
)
from .http1 import INTERIM_RESPONSE, UPGRADE_REQUEST, UPGRADE_RESPONSE, http1_end
from .outcome import refusals
from .proto_names import ProtoNames
from .streams import StreamIds

if TYPE_CHECKING:
    from .reader import FrameReader
    from .writer import FrameWriter

_QUIRKS = {
    "quirk": quirks.ANY_FRAME,
    "quirk of settings": quirks.SETTINGS_FRAME,
    "quirk of data": quirks.DATA_FRAME,
    "quirk of headers": quirks.HEADERS_FRAME,
    "quirk of headers and data": sorted({*quirks.HEADERS_FRAME, *quirks.DATA_FRAME}),
}
_OF_MESSAGES = (FrameType.DATA, FrameType.HEADERS, FrameType.RST_STREAM)
_SETTINGS_START = bytes([FrameType.SETTINGS]) + bytes(5)  # after the length
_NO_START = "the recording lacks the start of its HTTP/2 connection; record again, from before the client connects"
_TURNS_TRIED = 20


class Http2(Plugin):
    computes = ("stream",)
    payloads = {"headers": "", "data": "", "message": "protobuf"}  # noqa: RUF012
    alpn_id = "h2"

    def __init__(self) -> None:
        self._streams, self._names = StreamIds(self.side == "client"), ProtoNames(self.side == "client")
        self._has_begun = self._answers_head = False
        self._recorded_stream, self._is_unasked = 0, False  # of the leg that is being sent
        self._asked: set[int] = set()  # streams
        self._ended_by_peer: set[int] = set()
        self._kept_types: set[int] = set()

    @cached_property
    def _readers(self) -> dict[Sender, "FrameReader"]:
        from .reader import FrameReader  # every run loads this plugin, and few need hpack

        return {"client": FrameReader(), "server": FrameReader()}

    @cached_property
    def _writer(self) -> "FrameWriter":
        from .writer import FrameWriter

        return FrameWriter(self.side == "client")

    def recognises(self, turns: Sequence[tuple[Sender, bytes]]) -> bool:
        return _lacks_start(turns) or any(
            data.startswith(PREFACE) if sender == "client" else UPGRADE_RESPONSE.match(data) for sender, data in turns
        )

    def plain_layout(self, message: bytes) -> Any:
        from .layout import layout_of

        return (frame := plain_frame(message)) and layout_of(frame)

    def fields(self, message: bytes) -> dict[str, slice]:
        return self._names.fields(frame) if (frame := plain_frame(message)) else {}

    def heuristics(self, name: str, value: bytes) -> dict[str, list[bytes]]:
        if name == "type":
            return {"odd-frame": [bytes([kind]) for kind in FrameType]}
        return {"odd-frame": [bytes([quirk]) for quirk in _QUIRKS[name]]} if name in _QUIRKS else {}

    def compute(self, name: str, leg: Outgoing) -> bytes:
        self._recorded_stream = int.from_bytes(leg["stream"])
        live = self._streams.live(self._recorded_stream, may_open=leg["type"] == bytes([FrameType.HEADERS]))
        self._is_unasked = live is None
        return (live or 0).to_bytes(4)

    def sending(self, leg: Outgoing) -> bytes:
        data = bytes(leg)
        if "stream" not in leg or not (frames := plain_frames(data)):
            self._note_other(data)
            return data
        self._has_begun = True
        if self.side == "server" and not self._writer.has_sent_settings and frames[0].type != FrameType.SETTINGS:
            self._writer.write(Http2Frame(FrameType.SETTINGS, 0, 0))  # the recorded ones belong to another answer
        for frame in frames:
            if frame.ends_stream:
                self._streams.end(self._recorded_stream)
            if not self._is_unasked:
                self._writer.write(frame)
        return self._writer.take()

    def _note_other(self, data: bytes) -> None:
        """Follows what is no frame, from either side."""
        self._has_begun |= data.startswith(PREFACE) or bool(UPGRADE_RESPONSE.match(data))
        self._answers_head = data.startswith(b"HEAD ")
        if UPGRADE_REQUEST.match(data):
            self._streams.requested(1)

    def _is_frame(self, data: bytes) -> bool:
        """A server may send its settings before the client has said anything."""
        if not self._has_begun:
            return data[:1] == b"\0" and _SETTINGS_START.startswith(data[3 : WIRE_HEAD.size])
        return not data.startswith((b"PRI", b"HTTP/"))

    def message_end(self, data: bytes) -> int | None:
        if PREFACE.startswith(data[: len(PREFACE)]):
            return len(PREFACE)
        if self._is_frame(data):
            return WIRE_HEAD.size + int.from_bytes(data[:3])
        return http1_end(data, self._answers_head)

    def unwrap(self, message: bytes, sender: Sender) -> list[bytes]:
        is_ours = sender == self.side
        if not self._is_frame(message):
            self._note_other(message)
            if not self._has_begun and streams_with_headers(message):
                self.warn(_NO_START)
            return [] if message == PREFACE else [message]
        self._has_begun, frame = True, wire_frame(message)
        if not is_ours:
            self._writer.heed(frame)
            if due := self._writer.take():
                self.send_raw(due)
        is_leg = self._is_our_leg if is_ours else self._is_peers_leg
        legs = filter(is_leg, self._readers[sender].read(frame))
        return [plain._replace(stream=self._streams.recorded(plain.stream)).in_plain_form() for plain in legs]

    def _is_our_leg(self, frame: Http2Frame) -> bool:
        """Of the recorded frames that only manage the connection, the first of each type is kept to be mutated.

        One that came while a response was due is not, since it would cut that response in two.
        """
        if frame.type == FrameType.HEADERS and self.side == "client":
            self._asked.add(frame.stream)
        if frame.type in (*_OF_MESSAGES, FrameType.PUSH_PROMISE):
            return True
        is_answer = frame.flags & ACK or (frame.type == FrameType.WINDOW_UPDATE and frame.stream)
        if is_answer or frame.type in self._kept_types or not self._asked <= self._ended_by_peer:
            return False
        self._kept_types.add(frame.type)
        return True

    def _is_peers_leg(self, frame: Http2Frame) -> bool:
        if frame.type not in _OF_MESSAGES or frame.stream % 2 == 0 or frame.stream in self._ended_by_peer:
            return frame.type == FrameType.GOAWAY and frame.error_code != 0
        if frame.type == FrameType.HEADERS:
            self._streams.requested(frame.stream)
        if frame.ends_stream:
            self._ended_by_peer.add(frame.stream)
        return True

    def ends_reply(self, message: bytes) -> bool:
        if frame := plain_frame(message):
            return frame.ends_stream or frame.type == FrameType.GOAWAY
        return not INTERIM_RESPONSE.match(message)

    def stream_id(self, message: bytes) -> int:
        return frame.stream if (frame := plain_frame(message)) else 0

    def received(self, message: bytes) -> None:
        recorded = [frame for each in self.recorded_reply() if (frame := plain_frame(each))]
        if any(map(streams_with_headers, self.recorded_reply())) and not recorded:
            self.reject(_NO_START)
        elif not (frame := plain_frame(message)):
            if recorded and not INTERIM_RESPONSE.match(message):
                self.reject("the answer is not in HTTP/2")
        else:
            self._judge(frame, recorded)

    def _judge(self, frame: Http2Frame, recorded: Sequence[Http2Frame]) -> None:
        self._names.note_path(frame)
        if (found := refusals([frame])) and found[0] not in refusals(recorded):
            self.reject(*found[0])
            if self.side == "client" and (defect := server_defect(frame)):
                self.report_finding(*defect)
        else:
            self.accept("a whole message" if frame.ends_stream else "part of a stream")


def _lacks_start(turns: Sequence[tuple[Sender, bytes]]) -> bool:
    """Whether a request is answered on its stream. Such a recording cannot be played, and the user must hear why."""
    return any(
        sender == "client" and (asked := streams_with_headers(request)) and asked & streams_with_headers(response)
        for (sender, request), (_, response) in pairwise(turns[:_TURNS_TRIED])
    )
