"""An ASGI application for HTTP/2: log in for a token, then store notes as JSON. It logs each request that it admits."""

import json
import secrets

tokens = set()


async def app(scope, receive, send):
    if scope["type"] != "http":
        return
    body, event = b"", {"more_body": True}
    while event.get("more_body"):
        event = await receive()
        body += event.get("body", b"")
    headers = dict(scope["headers"])
    status, answer = 401, {"error": "log in first"}
    if scope["path"] == "/login":
        tokens.add(token := secrets.token_hex(12))
        status, answer = 200, {"token": token}
    elif headers.get(b"authorization", b"").removeprefix(b"Bearer ").decode("latin-1") in tokens:
        with open("requests.log", "a") as log:  # noqa: PTH123
            print(scope["http_version"], headers.get(b"content-length"), len(body), body[:200], file=log)
        status, answer = 201, {"stored": len(body)}
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": json.dumps(answer).encode()})
