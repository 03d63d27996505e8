"""Reads a recorded message, with the payloads that RFC 7296 section 3 lets travel in the clear."""

from typing import Any

from construct import (
    Array,
    Bytes,
    Const,
    FixedSized,
    GreedyBytes,
    GreedyRange,
    IfThenElse,
    Int8ub,
    Int16ub,
    Int32ub,
    Prefixed,
    Select,
    Sequence,
    Struct,
    this,
)

from .chain import HEADER, payloads_of

_MARKER = bytes(4)
_SHORT_FORM = 0x8000


def _sized(first: str, second: str, *fields: Any) -> Any:
    """Payloads, proposals and transforms all begin like this."""
    return Struct(first / Int8ub, second / Int8ub, "length" / Int16ub, FixedSized(this.length - 4, Select(*fields)))


_ATTRIBUTE = Struct(
    "attribute type" / Int16ub,
    "attribute" / IfThenElse(this["attribute type"] >= _SHORT_FORM, Int16ub, Prefixed(Int16ub, GreedyBytes)),
)
_TRANSFORM = Struct("transform kind" / Int8ub, "reserved" / Int8ub, "transform ID" / Int16ub, GreedyRange(_ATTRIBUTE))
_PROPOSAL = Struct(
    *(name / Int8ub for name in ("proposal number", "protocol", "SPI size", "transform count")),
    "SPI" / Bytes(this["SPI size"]),
    "transform" / Array(this["transform count"], _sized("more transforms", "reserved", _TRANSFORM)),
)
_NOTIFICATION = Struct(
    "protocol" / Int8ub,
    "SPI size" / Int8ub,
    "notify type" / Int16ub,
    "SPI" / Bytes(this["SPI size"]),
    "notify data" / GreedyBytes,
)
_BODIES = {
    33: "proposal" / GreedyRange(_sized("more proposals", "reserved", _PROPOSAL)),
    34: Struct("DH group" / Int16ub, "reserved" / Int16ub, "public value" / GreedyBytes),
    **dict.fromkeys((37, 38), Struct("encoding" / Int8ub, "certificate data" / GreedyBytes)),
    40: "nonce" / GreedyBytes,
    41: _NOTIFICATION,
    43: "vendor ID" / GreedyBytes,
    53: Struct("fragment number" / Int16ub, "total fragments" / Int16ub, "body" / GreedyBytes),
}
_UNREAD = "body" / GreedyBytes


def layout_of(message: bytes) -> Any:
    """A payload's type stands in the one before it, so each message gets a layout of its own."""
    marker = _MARKER if message.startswith(_MARKER) else b""
    bodies = (_BODIES.get(payload.kind, _UNREAD) for payload in payloads_of(message.removeprefix(marker)))
    payloads = ["payload" / _sized("next payload", "critical", body, _UNREAD) for body in bodies]
    return Struct(
        *(["marker" / Const(marker)] if marker else []),
        "initiator SPI" / Bytes(8),
        "responder SPI" / Bytes(8),
        *(name / Int8ub for name in ("first payload", "version", "exchange", "flags")),
        "message ID" / Int32ub,
        "message length" / Int32ub,
        "payloads" / FixedSized(this["message length"] - HEADER, Sequence(*payloads)),
    )
