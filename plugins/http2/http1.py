"""The HTTP/1.1 that comes before an upgrade, or on other connections to the same server. It passes unchanged."""

import re

_UPGRADE = rb"(?:[^\r\n]+\r?\n)*?(?i:upgrade:[ \t]*h2c)\b"
UPGRADE_REQUEST = re.compile(rb"[A-Z]+ [^\n]* HTTP/1\.1\r?\n" + _UPGRADE)
UPGRADE_RESPONSE = re.compile(rb"HTTP/1\.1 101[^\n]*\n" + _UPGRADE)
INTERIM_RESPONSE = re.compile(rb"HTTP/1\.[01] 1\d\d")
_START = re.compile(rb"HTTP/1\.|[A-Z]+ [^\n]* HTTP/1\.")
_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*(\d{1,18})")
_LAST_CHUNK = b"\r\n0\r\n\r\n"


def http1_end(data: bytes, answers_head: bool) -> int | None:
    """What has no stated end passes as it comes."""
    if not _START.match(data):
        return len(data)
    head, empty_line, _ = data.partition(b"\r\n\r\n")
    if not empty_line:
        return None
    head, end = head.lower(), len(head + empty_line)
    if INTERIM_RESPONSE.match(data) or (answers_head and head.startswith(b"http/")) or b"\r\nexpect:" in head:
        return end
    if b"\r\ntransfer-encoding:" in head:
        return data.index(_LAST_CHUNK) + len(_LAST_CHUNK) if _LAST_CHUNK in data else None
    if length := _LENGTH.search(head):
        return end + int(length[1])
    return len(data) if head.startswith(b"http/") else end
