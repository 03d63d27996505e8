"""The good conversations from which HTTP cases are made. Each of the later ones is there for one feature."""

import zlib
from collections.abc import Iterator
from typing import Any, Literal

from construct import Const, Int8ub, Int16ub, Int32ub, Int32ul, Sequence

from fuzzproto import Message

_Part = Any
_END = Const(b"\r\n")
_PAGE = b"this-page-is-only-a-test\r\n"
_BODY = Const(_PAGE)
_DATE = b"Sun, 06 Nov 2044 08:49:37 GMT"
_LENGTHS = {"Content-Length": "body", "chunk size": "chunk data"}
_FRAME = ("status line", "Content-Length line")
_CHOICES = {
    "status": [b"%d" % status for status in (100, 101, 204, 205, 206, 301, 304, 307, 401, 407, 416, 503, 999)],
    "method": [b"HEAD", b"POST", b"OPTIONS", b"TRACE", b"PRI"],
    "Transfer-Encoding": [b"chunked, chunked", b"gzip, chunked", b"chunked, gzip", b"identity"],
    "Transfer-Encoding line": [
        b"".join(lines[::order])
        for length in (5, 0, 10**6)
        for lines in [(b"Content-Length: %d\r\n" % length, b"Transfer-Encoding: chunked\r\n")]
        for order in (1, -1)
    ],
    "Content-Encoding": [b"br", b"zstd", b"deflate", b"gzip", b", ".join([b"gzip"] * 200)],
}


def _header(name: str, *value: _Part) -> _Part:
    parts = Sequence(*(Const(part) if isinstance(part, bytes) else part for part in value))
    return f"{name} line" / Sequence(f"{name} name" / Const(name.encode()), Const(b": "), name / parts, _END)


def _sized(body: _Part = _BODY, copies: int = 1) -> list[_Part]:
    return [*[_header("Content-Length", b"%d" % len(body.build(None)))] * copies, _END, "body" / body]


def _chunk(data: bytes, extension: bytes = b"") -> _Part:
    size = ["chunk size" / Const(b"%x" % len(data))]
    if extension:
        size.append("chunk extension" / Const(extension))
    return "chunk" / Sequence(*size, _END, "chunk data" / Const(data), _END)


def _chunked(*trailers: _Part) -> list[_Part]:
    body = Sequence(_chunk(_PAGE), _chunk(_PAGE, b";name=value"), "last chunk" / Const(b"0"), _END, *trailers, _END)
    return [_header("Transfer-Encoding", b"chunked"), _END, "chunks" / body]


def _gzip(data: bytes) -> _Part:
    return Sequence(
        "gzip magic" / Const(0x1F8B, Int16ub),
        "gzip method" / Const(8, Int8ub),
        "gzip flags" / Const(0, Int8ub),
        "gzip time and system" / Const(b"\0\0\0\0\0\3"),
        "deflate stream" / Const(zlib.compress(data, wbits=-15)),
        "gzip checksum" / Const(zlib.crc32(data), Int32ul),
        "gzip size" / Const(len(data), Int32ul),
    )


def _zlib(data: bytes) -> _Part:
    packed = zlib.compress(data)
    return Sequence(
        "zlib header" / Const(int.from_bytes(packed[:2]), Int16ub),
        "deflate stream" / Const(packed[2:-4]),
        "zlib checksum" / Const(zlib.adler32(data), Int32ub),
    )


def _first_line(first: _Part, second: _Part, third: _Part) -> _Part:
    return Sequence(first, Const(b" "), second, Const(b" "), third, _END)


def _status_line(status: int, reason: bytes, name: str = "status line") -> _Part:
    words = ("version" / Const(b"HTTP/1.1"), "status" / Const(b"%d" % status), "reason" / Const(reason))
    return name / _first_line(*words)


def _message(sender: Literal["client", "server"], kind: str, *parts: _Part, tested: tuple[str, ...]) -> Message:
    """`tested` names the fields that the first conversation has tested already."""
    return Message(
        sender=sender,
        kind=kind,
        layout=Sequence(*parts),
        lengths=_LENGTHS,
        weights=dict.fromkeys(tested, 0.0),
        choices=_CHOICES,
        frozen=("own path",),
    )


def _response(
    *parts: _Part,
    status: int = 200,
    reason: bytes = b"OK",
    before: _Part = (),
    tested: tuple[str, ...] = (*_FRAME, "body"),
) -> Message:
    return _message("server", str(status), *before, _status_line(status, reason), *parts, tested=tested)


def _request(
    method: str, path: bytes, *parts: _Part, tested: tuple[str, ...] = ("request line", "Host line")
) -> Message:
    words = ("method" / Const(method.encode()), "path" / Const(path), "version" / Const(b"HTTP/1.1"))
    line = "request line" / _first_line(*words)
    return _message("client", method, line, _header("Host", b"localhost"), *(parts or [_END]), tested=tested)


def as_server() -> Iterator[list[Message]]:
    get = _request("GET", b"/")
    closing = _header("Connection", b"close")
    cookie = _header("Set-Cookie", b"id=c00kie; Path=/; Max-Age=60; Expires=" + _DATE)
    # Whatever follows this start of a path, it is a path on the same server.
    location = Sequence("own path" / Const(b"Location: /moved/"), "Location" / Const(b"page?from=here"), _END)
    hints = (_status_line(103, b"Early Hints", "interim status line"), _header("Vary", b"Accept"), _END)
    kept = _header("Keep-Alive", b"timeout=5, max=100")
    challenge = _header("WWW-Authenticate", b'Digest realm="test", nonce="n0nce", qop="auth"')
    for response in (
        _response(_header("Content-Type", b"text/plain; charset=utf-8"), closing, *_sized(), tested=()),
        _response(_header("Trailer", b"Checksum"), *_chunked(_header("Checksum", b"none"))),
        _response(cookie, *_sized()),
        _response(location, *_sized(), status=302, reason=b"Found"),
        _response(*_sized(copies=2), tested=("status line", "body")),
        _response(_header("Content-Encoding", b"gzip"), *_sized(_gzip(_PAGE * 4)), tested=_FRAME),
        _response(_header("Content-Encoding", b"deflate"), *_sized(_zlib(_PAGE * 4)), tested=_FRAME),
        _response(*_sized(), before=(_status_line(100, b"Continue", "interim status line"), _END, *hints)),
        _response(_header("Content-Disposition", b'attachment; filename="page.txt"'), _END, "body" / _BODY),
        _response(_header("Content-Range", b"bytes 0-25/26"), *_sized(), status=206, reason=b"Partial Content"),
        _response(challenge, *_sized(), status=401, reason=b"Unauthorized"),
    ):
        yield [get, response]
    yield [get, _response(kept, *_sized()), get, _response(*_sized(), tested=())]
    yield [_request("HEAD", b"/"), _response(_header("Content-Type", b"text/plain"), cookie, _END, tested=())]


def as_client() -> Iterator[list[Message]]:
    page = _response(*_sized())
    form = (_header("Content-Type", b"application/x-www-form-urlencoded"), *_sized(Const(b"name=value&count=12")))
    accepts = (_header("Accept", b"text/html;q=0.9, */*"), _header("Accept-Encoding", b"gzip, deflate"))
    conditions = (
        _header("Range", b"bytes=0-4, -2"),
        _header("If-Modified-Since", _DATE),
        _header("If-None-Match", b'"a1"'),
    )
    identity = (_header("Cookie", b"id=c00kie; theme=dark"), _header("Authorization", b"Basic dXNlcjpwYXNz"))
    upload = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\ntext\r\n--edge--\r\n'
    for request in (
        _request("GET", b"/index.html?query=a%20b", _header("User-Agent", b"fuzzproto"), *accepts, _END, tested=()),
        _request("POST", b"/", *form),
        _request("POST", b"/", *_chunked(_header("Checksum", b"none"))),
        _request("GET", b"/", *conditions, _END),
        _request("GET", b"/", *identity, _END),
        _request("POST", b"/", _header("Content-Type", b"multipart/form-data; boundary=edge"), *_sized(Const(upload))),
        _request("POST", b"/", _header("Expect", b"100-continue"), *_sized(copies=2)),
    ):
        yield [request, page]
    yield [_request("GET", b"/", _header("Connection", b"keep-alive"), _END), page, _request("OPTIONS", b"*"), page]
