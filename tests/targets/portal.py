"""A web service with one flaw, or with "none". usage: portal.py FLAW PORT

What only looks like a flaw is there in every mode: a cache of open files, stored data, and a public board.
"""

import json
import secrets
import shlex
import subprocess
import sys
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

flaw, port = sys.argv[1:]
tickets, comments, recent_misses = deque(maxlen=64), [], deque(maxlen=120)
board = deque("." * 80, maxlen=80)
FILES = Path("files").resolve()


def is_valid(ticket):
    if flaw == "prefix":
        return any(each.startswith(ticket) for each in tickets) and bool(ticket)
    return flaw == "open" or ticket in tickets or (flaw == "empty" and not ticket)


def document(name):
    if flaw == "traversal":
        path = Path(FILES, name.replace("../", "").lstrip("/"))
    elif FILES not in (path := Path(FILES, name).resolve()).parents:
        return 403, "not yours"
    try:
        return 200, path.read_text()
    except OSError:
        recent_misses.append(Path("/dev/null").open())  # noqa: SIM115
        return 404, "no such document"


def archive(title):
    if flaw == "blocked" and not title:
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    quoted = f"'{title}'" if flaw == "injection" and "\n" not in title else shlex.quote(title)
    if "'" in title:  # only then, to be quick
        subprocess.run(f": {quoted[:500]}", shell=True, capture_output=True)
    comments.append(title[:100])
    return 201, "archived"


def route(method, url, ticket, body):
    if (method, url.path) == ("POST", "/login"):
        if body["password"] != "opensesame":
            return 401, "wrong password"
        tickets.append(secrets.token_hex(12))
        return 200, tickets[-1]
    if url.path == "/board":
        board.extend(f" {body['text']}")
        return 200, "".join(board)
    if not is_valid(ticket):
        return 401, "log in first"
    if url.path == "/document":
        return document(parse_qs(url.query)["name"][0])
    if url.path == "/archive":
        return archive(str(body["title"]))
    if url.path == "/logout" and flaw != "stale" and ticket in tickets:
        tickets.remove(ticket)
    return (200, "goodbye") if url.path == "/logout" else (404, "no such page")


class Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

    def do_GET(self):
        try:
            body = self.rfile.read(min(1 << 22, int(self.headers["Content-Length"] or 0)))
            ticket = self.headers.get("X-Ticket", "?").strip()
            status, answer = route(self.command, urlsplit(self.path), ticket, json.loads(body or "{}"))
        except Exception as error:
            status, answer = 500 if flaw == "error" and isinstance(error, KeyError) else 400, "sorry"
        content = json.dumps({"answer": answer}).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass


server = Server(("127.0.0.1", int(port)), Handler)
server.serve_forever()
