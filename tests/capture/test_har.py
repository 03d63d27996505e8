import base64
import gzip
import json
from pathlib import Path

import pytest

from fuzzproto.api.inputs import InputOptions, Service, read_input
from fuzzproto.errors import JobError
from fuzzproto.session.model import Side, TlsDetails
from helpers import said

pytestmark = pytest.mark.usefixtures("network")  # for its scratch folder


def pairs(*items):
    return [{"name": name, "value": value} for name, value in items]


def entry(url="http://shop.test/", started="2024-05-01T10:00:00.000Z", request=None, response=None):
    return {
        "startedDateTime": started,
        "request": {"method": "GET", "url": url, "httpVersion": "HTTP/1.1", "headers": [], **(request or {})},
        "response": {"status": 200, "statusText": "OK", "httpVersion": "HTTP/1.1", "headers": [], **(response or {})},
    }


def har(*entries):
    return json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=1)


def flows(content, notes=None, **options):
    Path("input").write_bytes(content.encode() if isinstance(content, str) else content)
    note = ([] if notes is None else notes).append
    return [item.source for item in read_input("input", note, InputOptions(**options))]


def test_http_2_becomes_http_1_1():
    request = {
        "method": "POST",
        "httpVersion": "h2",
        "headers": pairs((":path", "/x"), ("accept-encoding", "br"), ("cookie", "a=1"), ("cookie", "b=2")),
        "postData": {"mimeType": "text/plain", "text": "é"},
    }
    response = {
        "statusText": "",
        "httpVersion": "h2",
        "headers": pairs(("content-encoding", "br"), ("content-length", "99"), ("set-cookie", "c=3\nd=4")),
        "content": {"text": base64.b64encode(b"\xff\0").decode(), "encoding": "base64"},
    }
    (flow,) = flows(har(entry("https://me:pw@shop.test/a b?q=%41#top", request=request, response=response)))
    assert said(flow) == [
        b">POST /a%20b?q=%41 HTTP/1.1\r\nHost: shop.test\r\nCookie: a=1; b=2\r\n"
        b"Content-Type: text/plain\r\nContent-Length: 2\r\n\r\n\xc3\xa9",
        b"<HTTP/1.1 200 OK\r\nContent-Length: 2\r\nSet-Cookie: c=3\r\nSet-Cookie: d=4\r\n\r\n\xff\0",
    ]
    assert (flow.server, flow.tls_from, flow.tls) == ("192.0.2.1:443", 0, TlsDetails(True, "", "shop.test"))


@pytest.mark.parametrize(
    ("mime_type", "body"),
    [
        (None, b"a=b+%26"),
        ("multipart/form-data; boundary=X", b'--X\r\nContent-Disposition: form-data; name="a"\r\n\r\nb &\r\n--X--\r\n'),
    ],
)
def test_forms_and_cookies_that_are_only_listed(mime_type, body):
    request = {"postData": {"mimeType": mime_type, "params": pairs(("a", "b &"))}, "cookies": pairs(("id", "7"))}
    (flow,) = flows(har(entry(request=request, response={"cookies": pairs(("id", "8")), "content": None})))
    sent, received = said(flow)
    assert sent.endswith(b"Content-Length: %d\r\n\r\n%s" % (len(body), body)) and b"\nCookie: id=7\r" in sent
    assert received == b"<HTTP/1.1 200 OK\r\nSet-Cookie: id=8\r\nContent-Length: 0\r\n\r\n"


def test_a_304_has_no_body():
    (flow,) = flows(har(entry(response={"status": 304, "statusText": None, "content": {"text": "cached"}})))
    assert flow.turns[1].data == b"HTTP/1.1 304 Not Modified\r\n\r\n"


def test_the_main_hosts_answered_requests_in_start_order():
    content = har(
        entry("http://ads.test:81/"),
        entry("http://shop.test/second", "2024-05-01T10:00:02Z"),
        entry("http://shop.test/first", "2024-05-01T12:00:01.5+02:00"),
        entry("http://shop.test/failed", response={"status": 0}),
        *map(entry, ("data:text/plain,x", "blob:http://shop.test/1", "wss://shop.test/")),
    )
    first, second = flows(content, notes := [])
    assert first.turns[0].data.startswith(b"GET /first") and first.closed.sender is Side.CLIENT
    assert first.opened < first.first_frame < first.closed.frame < second.opened and first.client != second.client
    assert "skipped 4 requests" in notes[0] and "1 request to ads.test:81" in notes[1]
    assert [flow.server for flow in flows(content, service=Service("81"))] == ["192.0.2.1:81"]
    with pytest.raises(JobError, match=r"no request to port 9; its hosts are shop\.test:80"):
        flows(content, service=Service("9"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings_and_compression(encoding):
    assert len(flows(gzip.compress(har(entry()).encode(encoding)))) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (har(entry())[:150], "JSON is cut off at line 9, column 6"),
        (har(entry()).replace('"GET"', "GET"), r"invalid \(expecting value\) at line 8, column 16"),
        (b'{"log": "\xff"}', "byte 10 is not valid UTF-8"),
        ('{"log": ' + "[" * 100_000, "nested too deeply"),
        ('{"log": {}}', "no list of entries"),
        (har(), "no HTTP request that was answered"),
        (har(entry(), {"request": {"method": "GET"}}), "entry 2: it lacks `url` in `request`"),
        (har(entry(request={"headers": "x"})), "entry 1: expected `array.*request.headers"),
        (har(entry("http://shop.test:x/")), "entry 1: its URL"),
        (har(entry(response={"content": {"text": "a", "encoding": "base64"}})), "entry 1: .* base64"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_explained(content, cause):
    with pytest.raises(JobError, match=cause):
        flows(content)
