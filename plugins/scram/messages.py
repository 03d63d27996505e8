"""Finds SCRAM's four messages (RFC 5802, section 7) among the bytes of any protocol, as they are or in base64."""

import base64
import binascii
import re
from collections.abc import Iterator

# In a binary protocol, a message ends at the first byte that is not printable.
_PARTS = {
    b"base64": rb"[A-Za-z0-9+/]++={0,2}",
    b"digest": rb"[A-Za-z0-9+/]{86}==|[A-Za-z0-9+/]{43}=|[A-Za-z0-9+/]{27}=",
    b"nonce": rb"[!-+\--~]++",
    b"extensions": rb"(?:,[A-Za-z]=[ -+\--~]*+){0,16}",
}
CLIENT_FIRST = re.compile(
    rb"(?P<first>(?P<flag>[ny]|p=[A-Za-z0-9.-]{1,64}),(?:a=(?P<authzid>[^,\0]*+))?(?P<header_end>,)"
    rb"n=(?P<name>[^,\0]*+),r=(?P<client_nonce>%(nonce)s)%(extensions)s)" % _PARTS
)
# The nonce repeats a mutated one. Only the first "r=" after each comma is tried, which keeps the search linear.
SERVER_FIRST = re.compile(
    rb"(?<![^,])(?>[^,]*?(?=r=))"
    rb"(?P<challenge>r=(?P<server_nonce>[^,]*+),s=(?P<salt>%(base64)s),i=(?P<iterations>[0-9]++)%(extensions)s)"
    % _PARTS
)
CLIENT_FINAL = re.compile(
    rb"(?P<final>c=(?P<binding>%(base64)s),r=(?P<nonce>[^,]++)%(extensions)s(?P<proof_label>,p=)(?P<proof>%(digest)s))"
    % _PARTS
)
SERVER_FINAL = re.compile(rb"v=(?P<verifier>%(digest)s)" % _PARTS)
MESSAGES = CLIENT_FIRST, SERVER_FIRST, CLIENT_FINAL, SERVER_FINAL

# How "n,", "y,", "p=", "r=", "c=" and "v=" begin in base64.
_ENCODED = re.compile(rb"(?:bi[wx]|eS[wx]|(?:cD|cj|Yz|dj)[0-3])[A-Za-z0-9+/]{9,}+={0,2}")


def may_hold_client_first(data: bytes) -> bool:
    """Far quicker than a search."""
    return any(mark in data for mark in (b",n=", b"biws", b"bixh", b"eSws", b"eSxh", b"cD10"))


def find_plain(pattern: re.Pattern[bytes], data: bytes) -> re.Match[bytes] | None:
    """A message that stands in quotes, as in JSON, ends with them."""
    found = pattern.search(data)
    if found and data.endswith(b'"', 0, found.start(1)) and (quote := data.find(b'"', *found.span(1))) > 0:
        return pattern.search(data, 0, quote) or found
    return found


def find(pattern: re.Pattern[bytes], data: bytes) -> re.Match[bytes] | None:
    encoded = (pattern.match(plain) for _, plain in base64_runs(data))
    return find_plain(pattern, data) or next(filter(None, encoded), None)


def base64_runs(data: bytes) -> Iterator[tuple[slice, bytes]]:
    """Those that begin like a message, each with what it holds."""
    for run in _ENCODED.finditer(data):
        yield slice(*run.span()), from_base64(run[0])


def from_base64(text: bytes) -> bytes:
    try:
        return base64.b64decode(text)
    except binascii.Error:
        return b""
