"""Keeps a count of jars, and has no handler for any signal. usage: pantry.py PORT"""

import socket
import sys
from contextlib import suppress

jars = []


def add_jars(count):
    jars.append(count)
    return b"200 added\n"


def clear_shelves():
    while jars:
        jars.pop()
    return b"200 cleared\n"


def answer(line):
    if line.startswith(b"STORE "):
        return add_jars(line[6:9])
    return clear_shelves() if line.startswith(b"SPRINGCLEAN") else b"500 what\n"


listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    with suppress(OSError), listener.accept()[0] as connection:
        for line in connection.makefile("rb"):
            connection.sendall(answer(line))
