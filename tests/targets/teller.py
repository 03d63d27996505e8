"""A line server with a login, and one habit. usage: teller.py HABIT PORT

The file `heard` gets a line for each message: the connection's number, the user, and the message.
"""

import itertools
import os
import select
import socket
import sys
from contextlib import suppress

habit, port = sys.argv[1:]
log = open("heard", "a", buffering=1)  # noqa: SIM115, PTH123


class Visit:
    def __init__(self):
        self.user, self.opened, self.requests, self.errors = b"", False, 0, set()

    def answer(self, word, rest):
        if word == b"LOGIN" and not self.user and rest in (b"alice", b"admin"):
            self.user = rest
            return b"230 welcome"
        if not self.user:
            return b"530 log in first"
        self.requests += 1
        if habit == "first" and self.requests == 1 and word == b"PRICE" and len(rest) > 300:
            os.abort()
        if word == b"PRICE" and rest == b"tea":
            return b"213 four"
        if word == b"OPEN" and rest == b"till":
            self.opened = True
            return b"350 open"
        if word == b"PAY" and self.opened and rest.isdigit():
            self.opened = False
            return b"250 paid"
        return self.error(word, rest)

    def error(self, word, rest):
        if word == b"PRICE":
            self.errors.add("long" if len(rest) > 300 else "format" if b"%n" in rest else "")
        if habit == "pair" and self.errors >= {"long", "format"}:
            os.abort()
        if habit == "forgetful":
            self.opened = False
        return b"503 out of turn" if word == b"PAY" and not self.opened else b"501 no"


def converse(connection, number):
    visit = Visit()
    if habit == "sleepy":
        select.select([], [], [], 0.05)  # which looks like waiting for input
    connection.sendall(b"220 teller\n")
    for line in connection.makefile("rb"):
        word, _, rest = line.removesuffix(b"\n").partition(b" ")
        print(number, visit.user.decode() or "-", int(visit.opened), line[:40], file=log)
        if word == b"QUIT":
            if habit == "sleepy":
                select.select([], [], [], 0.2)  # which looks like waiting for input
            connection.sendall(b"221 bye\n")
            return
        connection.sendall(visit.answer(word, rest) + b"\n")


with socket.create_server(("127.0.0.1", int(port))) as listener:
    for number in itertools.count(1):
        with listener.accept()[0] as connection, suppress(OSError):
            converse(connection, number)
