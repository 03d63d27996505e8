"""HTTP/1.1: RFC 9110 and 9112."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Interface
from typing import Literal

from fuzzproto import Message, Model, Sender

_START = re.compile(rb"HTTP/1\.\d \d{3}|[A-Z-]{3,20} [^\r\n]* HTTP/1\.\d\r?\n")
_STATUS = re.compile(rb"HTTP/\S+ +(\d{3})\b")
_REQUEST_LINE = re.compile(rb"([^ ]*) (.*) (HTTP/[^ ]*)", re.DOTALL)
_HEAD_END = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"\ncontent-length:[ \t]*(\d{1,18})[ \t]*\r?\n", re.IGNORECASE)
_CHUNKED = re.compile(rb"\ntransfer-encoding:[^\n]*chunked", re.IGNORECASE)
_CHUNK = re.compile(rb"([0-9a-fA-F]{1,16})[^\n]*\n")
_HEADER_NAME = re.compile(rb"[\w-]{1,40}")


class Http(Model):
    port = 80

    def conversations(self, sender: Sender) -> Iterable[Sequence[Message]]:
        from . import conversations  # construct is needed only here

        return conversations.as_server() if sender == "server" else conversations.as_client()

    def recognises(self, message: bytes) -> bool:
        return bool(_START.match(message))

    def message_end(self, data: bytes) -> int | None:
        head = _HEAD_END.search(data)
        status = _status(data)
        if head is None or 100 <= status < 200 or status in (204, 304):
            return head and head.end()
        if _CHUNKED.search(data, 0, head.end()):
            return _chunks_end(data, head.end())
        if length := _LENGTH.search(data, 0, head.end()):
            return end if (end := head.end() + int(length[1])) <= len(data) else None
        return None if status else head.end()  # such a response lasts until the connection closes

    def kind(self, message: bytes) -> str:
        """A request's method, or a response's status."""
        return str(_status(message) or b"".join(message[:20].split()[:1]).decode("latin-1"))

    def features(self, message: bytes) -> Iterator[tuple[str, bytes]]:
        head, *body = _HEAD_END.split(message, maxsplit=1)
        first, *lines = (line.removesuffix(b"\r") for line in head.split(b"\n"))
        if first.startswith(b"HTTP/"):
            yield from zip(("HTTP version", "HTTP status", "HTTP reason"), first.split(b" ", 2), strict=False)
        elif request := _REQUEST_LINE.fullmatch(first):
            yield from zip(("HTTP method", "HTTP path", "HTTP version"), request.groups(), strict=True)
        else:
            yield "HTTP malformed first line", first
        for line in filter(None, lines):
            name, colon, value = line.partition(b":")
            is_header = colon and _HEADER_NAME.fullmatch(name)
            yield (
                (f"HTTP header {name.decode().title()}", value.strip()) if is_header else ("HTTP malformed line", line)
            )
        yield from (("HTTP body", content) for content in body)

    def outcome(self, messages: Sequence[tuple[Sender, bytes]]) -> Literal["succeeded", "rejected", "unanswered"]:
        statuses = [_status(message) for sender, message in messages if sender == "server"]
        final = [status for status in statuses if not 100 <= status < 200]
        requests = sum(sender == "client" and self.recognises(message) for sender, message in messages)
        if len(final) < max(1, requests) and 101 not in statuses:
            return "unanswered"
        return "rejected" if any(status >= 400 for status in final) else "succeeded"

    def answer(self, messages: Sequence[bytes], own: IPv4Interface) -> tuple[str, Mapping[str, bytes]]:
        """Every method but HEAD gets the same pages."""
        return "HEAD" if self.kind(messages[-1]) == "HEAD" else "GET", {}


def _status(message: bytes) -> int:
    return int(status[1]) if (status := _STATUS.match(message)) else 0


def _chunks_end(data: bytes, at: int) -> int | None:
    while chunk := _CHUNK.match(data, at):
        if not (size := int(chunk[1], 16)):
            trailers = _HEAD_END.search(data, chunk.end() - 1)
            return trailers and trailers.end()
        at = min(len(data), chunk.end() + size + 2)
    return None
