"""Writes a HAR entry as HTTP/1.1, whichever version it was recorded in. Raises ValueError for a broken one."""

import base64
import re
import string
from collections.abc import Sequence
from http.client import responses
from urllib.parse import quote, urlencode, urlsplit

from fuzzproto.capture.har.entries import HarBody, HarMessage, HarPair, HarRequest, HarResponse

_Headers = list[tuple[str, str]]

# Bodies are stored whole and decoded, and no interim response is stored.
_DROPPED = ("accept-encoding", "content-encoding", "transfer-encoding", "expect")
_METHODS_WITH_BODY = ("POST", "PUT", "PATCH")
_BOUNDARY = "fuzzproto-form-boundary"


def request_bytes(request: HarRequest) -> bytes:
    url, headers = urlsplit(request.url), _headers(request)
    if not _values(headers, "host"):
        headers.insert(0, ("Host", url.netloc.rpartition("@")[2]))
    # Later versions of HTTP may send each cookie in a header of its own, which HTTP/1.1 forbids.
    if cookies := _values(headers, "cookie") or [f"{each.name}={each.text}" for each in request.cookies or ()]:
        _set(headers, "Cookie", "; ".join(cookies))
    body = _request_body(request.post_data or HarBody(), headers)
    if body or request.method in _METHODS_WITH_BODY or _values(headers, "content-length"):
        _set(headers, "Content-Length", str(len(body)))
    target = quote(_encoded((url.path or "/") + (f"?{url.query}" if url.query else "")), safe=string.punctuation)
    return _head(f"{request.method} {target} HTTP/1.1", headers) + body


def response_bytes(response: HarResponse, method: str) -> bytes:
    status, headers, body = response.status or 0, _headers(response), b""
    if not _values(headers, "set-cookie"):
        headers += [("Set-Cookie", f"{each.name}={each.text}") for each in response.cookies or ()]
    if method != "HEAD" and status >= 200 and status not in (204, 304):  # browsers add the cached body to a 304
        body = _content(response.content or HarBody())
        _set(headers, "Content-Length", str(len(body)))
    return _head(f"HTTP/1.1 {status} {response.status_text or responses.get(status, '')}", headers) + body


def _headers(message: HarMessage) -> _Headers:
    """Without pseudo-headers. Firefox joins repeated headers with line breaks."""
    keeps_case = (message.http_version or "").upper().startswith("HTTP/1")
    return [
        (header.name.title() if header.name.islower() and not keeps_case else header.name, line)
        for header in message.headers or ()
        if header.name[:1] not in ("", ":") and header.name.lower() not in _DROPPED
        for line in re.split(r"[\r\n]+", header.text.strip())
    ]


def _values(headers: _Headers, name: str) -> list[str]:
    return [value for each, value in headers if each.lower() == name]


def _set(headers: _Headers, name: str, value: str) -> None:
    """Leaves one header of that name, in the place and the spelling of the first."""
    at = next((at for at, (each, _) in enumerate(headers) if each.lower() == name.lower()), len(headers))
    others = [header for header in headers[at:] if header[0].lower() != name.lower()]
    headers[at:] = [(headers[at][0] if at < len(headers) else name, value), *others]


def _head(first_line: str, headers: _Headers) -> bytes:
    return _encoded("\r\n".join([first_line, *(f"{name}: {value}" for name, value in headers), "", ""]))


def _request_body(data: HarBody, headers: _Headers) -> bytes:
    content_type = next(iter(_values(headers, "content-type")), data.mime_type or "")
    if data.text or not data.params:
        body = _content(data)
    elif content_type.lower().startswith("multipart/"):
        if not (named := re.search(r'boundary="?([^";]+)', content_type, re.IGNORECASE)):
            content_type += f"; boundary={_BOUNDARY}"
        body = _multipart(data.params, named[1] if named else _BOUNDARY)
    else:
        content_type = content_type or "application/x-www-form-urlencoded"
        body = urlencode([(_encoded(each.name), _encoded(each.text)) for each in data.params]).encode()
    if body and content_type:
        _set(headers, "Content-Type", content_type)
    return body


def _multipart(fields: Sequence[HarPair], boundary: str) -> bytes:
    parts = []
    for field in fields:
        file_name = f'; filename="{field.file_name}"' if field.file_name else ""
        headers = [("Content-Disposition", f'form-data; name="{field.name}"{file_name}')]
        if field.content_type:
            headers.append(("Content-Type", field.content_type))
        parts.append(_head(f"--{boundary}", headers) + _encoded(f"{field.text}\r\n"))
    return b"".join(parts) + _encoded(f"--{boundary}--\r\n")


def _content(body: HarBody) -> bytes:
    if (body.encoding or "").lower() != "base64":
        return _encoded(body.text or "")
    try:
        return base64.b64decode("".join((body.text or "").split()).rstrip("=") + "==")
    except ValueError:
        raise ValueError("a body is marked as base64, but is not") from None


def _encoded(text: str) -> bytes:
    """mitmproxy stores bytes that are not UTF-8 as lone surrogates. JavaScript may leave any other one."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")
