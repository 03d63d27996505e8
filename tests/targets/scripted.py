"""Small servers with one habit each. usage: scripted.py HABIT ADDRESS [PEM PEM]

What they receive is appended to the file `heard`, one line for each read.
"""

import os
import select
import socket
import ssl
import struct
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

habit, address, *pems = sys.argv[1:]
hoard = []


def log(*words):
    with Path("heard").open("a") as file:
        print(*words, file=file)


def bound(kind):
    if not address.isdigit():
        sock = socket.socket(socket.AF_UNIX, kind)
        sock.bind(address)
        return sock
    sock = socket.socket(socket.AF_INET6 if habit == "ipv6" else socket.AF_INET, kind)
    sock.bind(("::1" if habit == "ipv6" else "127.0.0.1", int(address)))
    return sock


def converse(connection, peer):
    ticket = os.urandom(1 + os.urandom(1)[0] % 8).hex().encode()
    while data := connection.recv(65536):
        log(data[:60], *([peer[0]] if habit == "peers" else []))
        if data == b"!die\n":
            os.abort()
        if data.startswith(b"!raise"):
            try:
                int(data)
            except ValueError:
                traceback.print_exc()
        if data == b"!await\n":
            connection.makefile("rb").read(1000)
        if data == b"!reset\n":
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if data in (b"!close\n", b"!reset\n"):
            return
        while data == b"!endless\n":
            connection.sendall(b"y" * 65536)
        while data == b"!drip\n":
            connection.sendall(b"y")
            time.sleep(0.002)
        if data == b"!sicken\n":
            Path(f"sick-{os.getpid()}").touch()
        if data == b"!jam\n":
            Path(f"jammed-{os.getpid()}").touch()
        if data.startswith(b"PING") and Path(f"jammed-{os.getpid()}").exists():
            continue
        if habit == "timer" or data == b"!slow\n":
            time.sleep(0.02)
        if habit == "hoarder":  # goes through all that it was ever sent
            hoard.extend(data)
            log("holds", len(hoard), sum(hoard))
        if habit == "ticket":
            good = b"200 ticket=" + ticket + b"\n" if data == b"PING\n" else b"200 used\n"
            connection.sendall(good if data in (b"PING\n", b"USE " + ticket + b"\n") else b"500 no\n")
        elif habit != "mute" and data != b"!mute\n":
            connection.sendall(b"200 PONG\n" if data.startswith(b"PING") else b"500 what\n")


def serve_streams():
    listener = bound(socket.SOCK_STREAM)
    listener.listen(64)
    if habit == "drowsy":
        select.select([], [], [], 0.1)
    if pems:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pems[0])
        context.load_verify_locations(pems[1])
        context.verify_mode = ssl.CERT_REQUIRED
        context.sni_callback = lambda _, name, __: log("sni", name)
    while True:
        connection, peer = listener.accept()
        with suppress(OSError), context.wrap_socket(connection, server_side=True) if pems else connection as stream:
            converse(stream, peer)
        if habit == "one-shot":
            return


def serve_datagrams():
    listener = bound(socket.SOCK_DGRAM)
    other, done = socket.socket(socket.AF_INET, socket.SOCK_DGRAM), set()
    while True:
        data, peer = listener.recvfrom(70000)
        log(len(data))
        with suppress(OSError):
            if habit == "roaming":
                other.sendto(b"200 PONG\n", peer)
                other.settimeout(0.2)
                log("followed", other.recv(70000)[:10])
                other.sendto(b"200 PONG\n", peer)
            elif habit == "ids":  # is done with an id once it has said goodbye
                done.update([data[:2]] * data.endswith(b"bye"))
                if data[:2] not in done:
                    listener.sendto(data[:2] + b"pong", peer)
            elif habit != "sink":
                listener.sendto(b"200 PONG\n", peer)


serve_datagrams() if habit in ("datagrams", "roaming", "sink", "ids") else serve_streams()
