"""A mail server that takes a sender only after STARTTLS, and fails on a long one. Arguments: port, certificate.

It notes in early.log any plain text that came with the STARTTLS command.
"""

import socket
import ssl
import sys
from contextlib import suppress
from pathlib import Path

context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[2])


def sender(line):
    if len(line) > 120:
        raise OverflowError("sender")
    return b"250 ok\r\n"


def converse(sock):
    sock.sendall(b"220 mailer\r\n")
    while line := sock.recv(65536):
        is_secure = isinstance(sock, ssl.SSLSocket)
        if line.upper().startswith(b"STARTTLS\r\n") and not is_secure:
            with Path("early.log").open("ab") as log:
                log.write(line[10:])
            sock.sendall(b"220 go ahead\r\n")
            sock = context.wrap_socket(sock, server_side=True)
        elif line.upper().startswith(b"EHLO"):
            sock.sendall(b"250 mailer\r\n" if is_secure else b"250-mailer\r\n250 STARTTLS\r\n")
        elif line.upper().startswith(b"MAIL"):
            sock.sendall(sender(line) if is_secure else b"530 STARTTLS first\r\n")
        else:
            sock.sendall(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"500 what\r\n")
    sock.close()


listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    with suppress(OSError), listener.accept()[0] as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        converse(connection)
