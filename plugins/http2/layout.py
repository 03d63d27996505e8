"""The fields of a plain frame."""

from construct import Construct, GreedyBytes, GreedyRange, Int8ub, Int16ub, Int32ub, Prefixed, Struct

from .frames import FrameType, Http2Frame
from .headers import split_body


def _frame(quirk: str, *payload: Construct) -> Construct:
    head = "type" / Int8ub, "flags" / Int8ub, "stream" / Int32ub, quirk / Int8ub
    return Struct(*head, "payload" / Prefixed(Int32ub, Struct(*payload)))


_SETTING = Struct("setting" / Int16ub, "value" / Int32ub)
_OTHER = _frame("quirk", "content" / GreedyBytes)
_WITH_BODY = _frame("quirk of headers and data", "headers" / GreedyBytes)
_GRPC = _frame("quirk of data", "compressed" / Int8ub, "grpc" / Prefixed(Int32ub, Struct("message" / GreedyBytes)))
_BY_TYPE: dict[int, Construct] = {
    FrameType.DATA: _frame("quirk of data", "data" / GreedyBytes),
    FrameType.HEADERS: _frame("quirk of headers", "headers" / GreedyBytes),
    FrameType.PRIORITY: _frame("quirk", "dependency" / Int32ub, "weight" / Int8ub),
    FrameType.RST_STREAM: _frame("quirk", "error code" / Int32ub),
    FrameType.SETTINGS: _frame("quirk of settings", "settings" / GreedyRange(_SETTING)),
    FrameType.PUSH_PROMISE: _frame("quirk of headers", "promised stream" / Int32ub, "headers" / GreedyBytes),
    FrameType.GOAWAY: _frame("quirk", "last stream" / Int32ub, "error code" / Int32ub, "debug data" / GreedyBytes),
    FrameType.WINDOW_UPDATE: _frame("quirk", "increment" / Int32ub),
}


def layout_of(frame: Http2Frame) -> Construct:
    if frame.is_grpc:
        return _GRPC
    if frame.type == FrameType.HEADERS and split_body(frame.payload)[1] is not None:
        return _WITH_BODY
    return _BY_TYPE.get(frame.type, _OTHER)
