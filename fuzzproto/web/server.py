"""The HTTP server behind --web. It listens on loopback, and answers only a request that has its token."""

import hmac
import re
import secrets
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, unquote

from fuzzproto.errors import JobError

# A foreign name means that some page has pointed its own domain at this machine. A tunnel may change the port.
_OWN_HOST = re.compile(r"(?i)(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class WebResource(NamedTuple):
    content: bytes
    download_name: str = ""  # empty for a page


# Takes the path's parts after the token, and the query. It raises JobError for what is not there.
Site = Callable[[list[str], dict[str, str]], WebResource]


class ReportServer(ThreadingHTTPServer):
    """It serves from a thread of its own, for as long as its context lasts."""

    def __init__(self, site: Site) -> None:
        super().__init__(("127.0.0.1", 0), _ReportHandler)
        self.site, self.token = site, secrets.token_urlsafe(24)
        self.last_visit: float | None = None  # by the monotonic clock

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.token}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A browser that goes away is no error of the run."""


class _ReportHandler(BaseHTTPRequestHandler):
    server: ReportServer
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        token, *parts = map(unquote, path.removeprefix("/").split("/"))
        is_ours = _OWN_HOST.fullmatch(self.headers.get("Host", ""))
        if not (is_ours and hmac.compare_digest(token.encode(), self.server.token.encode())):
            self._answer(HTTPStatus.FORBIDDEN, b"Use the whole URL that fuzzproto has printed.\n")
        elif not parts:  # relative links need the final slash
            self._answer(HTTPStatus.FOUND, b"", {"Location": f"/{self.server.token}/"})
        else:
            self._serve(parts, dict(parse_qsl(query)))

    def _serve(self, parts: list[str], query: dict[str, str]) -> None:
        self.server.last_visit = time.monotonic()
        try:
            content, name = self.server.site(parts, query)
        except JobError as error:
            self._answer(HTTPStatus.NOT_FOUND, f"{error}\n".encode(errors="replace"))
            return
        download = {"Content-Type": "application/octet-stream", "Content-Disposition": f'attachment; filename="{name}"'}
        self._answer(HTTPStatus.OK, content, download if name else {"Content-Type": "text/html; charset=utf-8"})

    def _answer(self, status: HTTPStatus, content: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        plain = {"Content-Type": "text/plain; charset=utf-8", "Content-Length": str(len(content))}
        for name, value in (_HEADERS | plain | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: object, **__: object) -> None:
        """The log would hold the token, and break the display."""
