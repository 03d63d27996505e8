"""An ASGI application: log in for a token, then store notes as JSON. With FAULTY set, a long one crashes it."""

import json
import os
import secrets
from pathlib import Path

tokens = set()


async def app(scope, receive, send):
    if scope["type"] != "http":
        return
    body, event = b"", {"more_body": True}
    while event.get("more_body"):
        event = await receive()
        body += event.get("body", b"")
    headers = dict(scope["headers"])
    status, answer, call = 401, {"error": "log in first"}, "Refused"
    if scope["path"] == "/login":
        tokens.add(token := secrets.token_hex(12))
        status, answer, call = 200, {"token": token}, "Login"
    elif headers.get(b"authorization", b"").removeprefix(b"Bearer ").decode("latin-1") in tokens:
        status, answer, call = 201, {"stored": len(body)}, "Note"
        if len(body) > 1000 and "FAULTY" in os.environ:
            os.abort()
    with Path("calls.log").open("a") as log:
        print(call, body[:300].hex(), file=log)
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": json.dumps(answer).encode()})
