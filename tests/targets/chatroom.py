"""A Tornado server whose WebSocket needs a login's cookie, and a client of it. usage: chatroom.py server|client PORT

Both compress. The server writes each message that reaches its handler to the file `heard`.
"""

import json
import secrets
import socket
import sys
from http.client import HTTPConnection
from pathlib import Path

if sys.argv[1] == "client":
    from websockets.sync.client import connect

    other, own = (HTTPConnection("127.0.0.1", int(sys.argv[2])) for _ in range(2))
    for method in ("HEAD", "GET"):
        other.request(method, "/page")
        other.getresponse().read()
    other.request("PUT", "/page", iter([b"\x81\x05hello", b"\x88\x02\x03\xea"]))
    other.getresponse().read()
    other.close()
    own.request("POST", "/login", b"user=alice&password=wonderland")
    (response := own.getresponse()).read()
    cookie = {"Cookie": response.headers["Set-Cookie"].split(";")[0]}
    same = socket.socket(fileno=own.sock.detach())
    with connect(f"ws://127.0.0.1:{sys.argv[2]}/chat", sock=same, additional_headers=cookie) as peer:
        for request in ('{"say": "good morning"}', ['{"say": "good ', "morning to ", 'you all"}']):
            peer.send(request)
            print(peer.recv())
    sys.exit()

import asyncio
import logging

from tornado.web import Application, HTTPError, RequestHandler
from tornado.websocket import WebSocketHandler

issued = set()


class Page(RequestHandler):
    def get(self):
        self.write("hello, this page has no frames")

    head = put = get


class Login(RequestHandler):
    def post(self):
        issued.add(token := secrets.token_hex(12))
        self.set_cookie("session", token)
        self.write("hello again")


class Chat(WebSocketHandler):
    def prepare(self):
        if self.get_cookie("session") not in issued:
            raise HTTPError(403)

    def get_compression_options(self):
        return {}

    def on_message(self, message):
        with Path("heard").open("a") as log:
            print(ascii(message), file=log)
        self.write_message({"heard": json.loads(message)["say"]})


async def main():
    logging.disable()
    Application([("/page", Page), ("/login", Login), ("/chat", Chat)]).listen(int(sys.argv[2]), "127.0.0.1")
    await asyncio.Event().wait()


asyncio.run(main())
