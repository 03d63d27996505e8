"""A binary protocol with a ticket and a media port. Arguments: the port; or the port and "client", to be the client.

A login gets a ticket. On a second connection, the ticket and a UDP port of the client get one of the server. The
datagrams that come there are answered, and noted in media.log.
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

ADDRESS = ("127.0.0.1", int(sys.argv[1]))


def datagram_socket():
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.bind(("127.0.0.1", 0))
    return sock, sock.getsockname()[1].to_bytes(2)


def client():
    with socket.create_connection(ADDRESS) as login:
        login.sendall(b"\x01\x00")
        ticket = login.recv(99)[2:]
    with socket.create_connection(ADDRESS) as control:
        media, port = datagram_socket()
        control.sendall(b"\x02\x00" + ticket + b"\x00\x00" + port)
        media.sendto(b"\x80\x00a frame of sound", ("127.0.0.1", int.from_bytes(control.recv(99)[2:])))
        media.recv(99)


def serve(sock, tickets):
    request = sock.recv(99)
    if request[:1] == b"\x01":
        tickets.add(ticket := bytes(0x80 | byte for byte in os.urandom(8)))
        sock.sendall(b"\x81\x00" + ticket)
    elif request[:1] == b"\x02" and request[2:10] in tickets:
        media, port = datagram_socket()
        with media:
            sock.sendall(b"\x82\x00" + port)
            media.settimeout(0.2 if len(tickets) > 1 else 5)  # a recording client may be slow, under load
            with Path("media.log").open("a") as log:
                print(media.recv(65536)[:40], file=log)
            media.sendto(b"\x80\x01", ("127.0.0.1", int.from_bytes(request[12:14])))
    else:
        sock.sendall(b"\xff\xff")


if sys.argv[2:]:
    client()
else:
    listener, issued = socket.create_server(ADDRESS), set()
    while True:
        with suppress(OSError), listener.accept()[0] as connection:
            serve(connection, issued)
