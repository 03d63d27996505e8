"""WebSocket (RFC 6455), for either side. Whatever else a connection carries passes through unchanged."""

import base64
import hashlib
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from fuzzproto import Outgoing, Plugin, Sender

from . import frames, handshake
from .messages import MessageReader

_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_GOING_AWAY = 1001  # the higher statuses are errors
# In a frame, the quirks for compression and fragments have no effect, so that stored cases stay as they were.
_FRAME, _MESSAGE = "frame", "websocket message"


class _UpgradeState(Enum):
    OPENING = auto()  # nothing is known yet, or an upgrade has been asked for
    OPEN = auto()
    OTHER = auto()  # as a rule HTTP


class WebSocket(Plugin):
    computes = ("key", "accept")
    wraps = (_FRAME, _MESSAGE)
    payloads = {"payload data": ""}  # noqa: RUF012

    def __init__(self) -> None:
        self._key, self._state, self._may_deflate = b"", _UpgradeState.OPENING, False
        self._readers = {sender: MessageReader(is_ours=sender == self.side) for sender in ("client", "server")}

    def recognises(self, turns: Sequence[tuple[Sender, bytes]]) -> bool:
        return any(sender == "server" and handshake.has_acceptance(data) for sender, data in turns)

    def plain_layout(self, message: bytes) -> Any:
        return frames.plain_layout() if frames.is_plain(message) else None

    def fields(self, message: bytes) -> dict[str, slice]:
        if frames.is_plain(message):
            return {_MESSAGE if message[1] else _FRAME: slice(None), "quirks": slice(1, 2)}
        return handshake.keys(message)

    def compute(self, name: str, leg: Outgoing) -> bytes:
        self._state = _UpgradeState.OPENING
        if name == "key":
            return base64.b64encode(self.random.randbytes(16))
        self._may_deflate = handshake.names_deflate(bytes(leg))
        return base64.b64encode(hashlib.sha1(self._key + _GUID).digest())

    def heuristics(self, name: str, value: bytes) -> dict[str, list[bytes]]:
        if name != "quirks":
            return {}
        quirks = sum(value[:1])
        flipped = (*frames.ODDITIES, frames.DEFLATED, frames.FRAGMENTED) if quirks else frames.ODDITIES
        return {"odd-frame": [bytes([quirks ^ quirk]) for quirk in flipped]}

    def wrap(self, name: str, leg: Outgoing) -> bytes:
        plain = leg[name]
        first = plain[: frames.PLAIN_HEADER + frames.stated_size(plain)]
        times = len(plain) // len(first) if plain else 0
        return self._encoded(name, first) * times if plain == first * times else self._encoded(name, plain)

    def _encoded(self, name: str, plain: bytes) -> bytes:
        parts = frames.as_sent(plain, self._may_deflate) if name == _MESSAGE else [plain]
        return b"".join(frames.encoded(part, self.side == "client", self.random) for part in parts)

    def message_end(self, data: bytes) -> int | None:
        if self._is_frame(data):
            return frames.frame_end(data)
        return handshake.message_end(data, is_due=self._state is _UpgradeState.OPENING)

    def unwrap(self, message: bytes, sender: Sender) -> bytes:
        if self._is_frame(message):
            self._state = _UpgradeState.OPEN
            return self._readers[sender].read(*frames.decoded(message))
        if handshake.is_acceptance(message):
            self._state, self._may_deflate = _UpgradeState.OPEN, handshake.names_deflate(message)
        else:
            self._state = _UpgradeState.OPENING if "key" in handshake.keys(message) else _UpgradeState.OTHER
        return message

    def _is_frame(self, data: bytes) -> bool:
        if self._state is _UpgradeState.OTHER or handshake.is_http(data):
            return False
        return self._state is _UpgradeState.OPEN or data[0] in frames.FIRST_BYTES

    def received(self, message: bytes) -> None:
        if where := handshake.keys(message).get("key"):
            self._key = message[where]
        status = frames.close_status(message) if self._state is _UpgradeState.OPEN else 0
        if status > _GOING_AWAY and status not in map(frames.close_status, self.recorded_reply()):
            self.reject(f"closed with status {status}")
