"""DNS over UDP: RFC 1035, with the options of RFC 6891."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Interface
from typing import Any, Literal

from fuzzproto import Message, Model, Sender

_TYPES = {1: "A", 2: "NS", 6: "SOA", 12: "PTR", 15: "MX", 16: "TXT", 28: "AAAA", 33: "SRV"}
_HEADER = ("flags", "questions", "answers", "authorities", "additions")
_ONE_QUESTION = re.compile(rb"(?s)....\x00\x01\x00.\x00.\x00.")
_NO_SUCH_NAME = 3


class Dns(Model):
    transport = "udp"
    port = 53

    def conversations(self, sender: Sender) -> Iterable[Sequence[Message]]:
        from . import conversations  # construct is needed only here

        return conversations.as_server() if sender == "server" else conversations.as_client()

    def layout(self, message: bytes) -> Any:
        from . import layout

        return layout.MESSAGE

    def recognises(self, message: bytes) -> bool:
        return bool(_ONE_QUESTION.match(message)) and _question(message)[-2:] in (b"\0\1", b"\0\3", b"\0\xff")

    def kind(self, message: bytes) -> str:
        code = int.from_bytes(_question(message)[-4:-2])
        return _TYPES.get(code, f"type {code}")

    def key(self, message: bytes) -> bytes:
        return message[:2]

    def features(self, message: bytes) -> Iterator[tuple[str, bytes]]:
        yield from ((f"DNS {name}", message[2 * at :][:2]) for at, name in enumerate(_HEADER, 1))
        question = _question(message)
        yield from (("DNS name", question[:-4]), ("DNS type", question[-4:-2]), ("DNS class", question[-2:]))
        yield "DNS records", message[12 + len(question) :]

    def outcome(self, messages: Sequence[tuple[Sender, bytes]]) -> Literal["succeeded", "rejected", "unanswered"]:
        codes = [sum(message[3:4]) & 0x0F for sender, message in messages if sender == "server"]
        return "unanswered" if not codes else "succeeded" if codes[-1] in (0, _NO_SUCH_NAME) else "rejected"

    def answer(self, messages: Sequence[bytes], own: IPv4Interface) -> tuple[str, Mapping[str, bytes]]:
        kind = self.kind(messages[-1])
        return kind if kind in _TYPES.values() else "SOA", {"asked": _question(messages[-1])}


def _question(message: bytes) -> bytes:
    """Its name, type and class; or nothing, if it is cut short."""
    at = 12
    while at < len(message) and 0 < message[at] < 64:
        at += 1 + message[at]
    return message[12 : at + 5] if at + 5 <= len(message) and not message[at] else b""
