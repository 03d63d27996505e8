"""IKEv2: RFC 7296. The plugin of the same name does its calculations."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fuzzproto import Message, Model, Sender

from .chain import payloads_of

_MARKER = bytes(4)  # in front of each message, except on port 500
_EXCHANGES = {34: "IKE_SA_INIT", 35: "IKE_AUTH", 36: "CREATE_CHILD_SA", 37: "INFORMATIONAL"}
_HEADER = {"first payload": 16, "version": 17, "exchange": 18, "flags": 19}


class Ikev2(Model):
    transport = "udp"
    port = 500
    plugins = ("ikev2",)

    def conversations(self, sender: Sender) -> Iterable[Sequence[Message]]:
        from . import conversations  # construct is needed only here

        return conversations.as_initiator() if sender == "client" else ()

    def layout(self, message: bytes) -> Any:
        from .recorded import layout_of

        return layout_of(message)

    def recognises(self, message: bytes) -> bool:
        message = message.removeprefix(_MARKER)
        return message[17:18] == b"\x20" and int.from_bytes(message[24:28]) == len(message) >= 28

    def kind(self, message: bytes) -> str:
        return _EXCHANGES.get(sum(message.removeprefix(_MARKER)[18:19]), "unknown exchange")

    def key(self, message: bytes) -> bytes:
        return message.removeprefix(_MARKER)[:8]

    def features(self, message: bytes) -> Iterator[tuple[str, bytes]]:
        message = message.removeprefix(_MARKER)
        yield from ((f"IKE {name}", message[at : at + 1]) for name, at in _HEADER.items())
        yield from ((f"IKE payload {payload.kind}", payload.body) for payload in payloads_of(message))
